package middleware

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/webhook"
)

// Attempt runs the handler once, under the timeout. A shutdown or a lost connection does not cancel it: only the end
// of life does, and an attempt that was cut short so is not charged.
func Attempt(life context.Context, timeout time.Duration) message.HandlerMiddleware {
	deadlines := &deadlines{life: life, timeout: timeout}
	return New(func(msg *message.Message, d *webhook.Delivery, next Next) error {
		delivered := msg.Context()
		if delivered.Err() != nil {
			return ErrInterrupted
		}
		began := time.Now()
		ctx := deadlines.startingAt(began)

		msg.SetContext(valuesOf{ctx, delivered})
		err := next(msg)
		msg.SetContext(delivered)
		d.Fate.Took = max(time.Since(began), 1)

		switch {
		case err == nil:
			return nil
		case life.Err() != nil:
			return ErrInterrupted
		case ctx.Err() != nil && !errors.Is(err, webhook.ErrBrokerDown):
			return fmt.Errorf("timed out after %v: %w", timeout, err)
		}
		return err
	})
}

// deadlines gives one context to all the attempts that begin within a thousandth of the timeout, which spares a busy
// route a timer for each. No attempt gets less than the timeout.
type deadlines struct {
	life    context.Context
	timeout time.Duration
	latest  atomic.Pointer[deadline]
}

type deadline struct {
	context.Context
	sharedTill time.Time
}

func (ds *deadlines) startingAt(now time.Time) context.Context {
	d := ds.latest.Load()
	if d == nil || now.After(d.sharedTill) {
		sharedTill := now.Add(ds.timeout / 1000)
		ctx, cancel := context.WithDeadline(ds.life, sharedTill.Add(ds.timeout))
		_ = cancel // no one attempt may end it: its timer or the end of life does
		d = &deadline{ctx, sharedTill}
		ds.latest.Store(d)
	}
	return d.Context
}

// valuesOf ends with one context, and has the values of another.
type valuesOf struct {
	context.Context
	values context.Context
}

func (c valuesOf) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
