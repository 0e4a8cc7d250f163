package middleware

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Attempt runs the handler once, under the timeout. A shutdown or a lost connection does not cancel it: only the end
// of life does, and an attempt that was cut short so is not charged.
func Attempt(life context.Context, timeout time.Duration) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		delivered := msg.Context()
		if delivered.Err() != nil {
			return ErrInterrupted
		}
		ctx, cancel := context.WithTimeout(valuesOf{life, delivered}, timeout)
		defer cancel()

		began := time.Now()
		msg.SetContext(ctx)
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
