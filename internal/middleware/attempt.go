package middleware

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

// maxOverrun is how long a handler may ignore the end of its context before the route goes on without it.
const maxOverrun = 5 * time.Second

var (
	errNacked    = errors.New("the handler nacked the message")
	errGoexit    = errors.New("the handler ended its goroutine")
	errAbandoned = errors.New("the handler ignores its context, and is still running")
)

type panicError struct{ value, stack string }

func (e *panicError) Error() string { return "panic: " + e.value }

// Attempt runs the handler once, under the timeout, and survives whatever it does: a panic, a hang, or a crash of the
// whole process. A shutdown or a lost connection does not cancel it. Only the end of life does, at no charge.
func Attempt(life context.Context, notes store.Store, timeout time.Duration) message.HandlerMiddleware {
	return func(handler message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			a := &attempt{life: life, timeout: timeout, handler: handler, msg: msg, d: delivery.Of(msg)}
			if a.d.Redelivered {
				return nil, packed[Result]{withStrike(life, notes, msg, a.run)}
			}
			return nil, packed[Result]{a.run()}
		}
	}
}

type attempt struct {
	life    context.Context
	timeout time.Duration
	handler message.HandlerFunc
	msg     *message.Message
	d       *delivery.Delivery

	publishing atomic.Int32 // follow-up events that wait for the broker
	delayed    atomic.Bool  // the handler's context ended during such a wait
}

func (a *attempt) run() Result {
	if a.msg.Context().Err() != nil {
		return Result{Err: errInterrupted}
	}
	ctx, cancel := context.WithTimeout(withValuesOf{a.life, a.msg.Context()}, a.timeout)
	defer cancel()

	// On a goroutine of its own, the handler can be left behind if it overruns.
	began, returned, own := time.Now(), make(chan error, 1), a.handlersMessage(ctx)
	go a.call(own, returned)
	err := a.await(ctx, returned)

	switch {
	case err == nil:
	case a.life.Err() != nil:
		err = errInterrupted
	case a.delayed.Load() && !webhook.IsPermanent(err) && !errors.Is(err, errAbandoned):
		err = errDelayed
	case ctx.Err() != nil:
		err = fmt.Errorf("timed out after %v: %w", a.timeout, err)
	}
	return Result{Err: err, Ran: true, Took: time.Since(began)}
}

// handlersMessage returns a copy of the message, through which the handler can neither ack nor alter the original.
func (a *attempt) handlersMessage(ctx context.Context) *message.Message {
	d := a.d
	own := message.NewMessage(d.ID, a.msg.Payload)
	maps.Copy(own.Metadata, a.msg.Metadata)
	own.SetContext(webhook.WithAttempt(ctx, &webhook.Attempt{
		Route: d.Route, Queue: d.Queue, ID: d.ID, Key: d.Key, RoutingKey: d.RoutingKey, Number: d.Attempt(),
		ReceivedAt: d.ReceivedAt, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		Header: webhook.Header(own.Metadata), Publish: a.publish,
	}))
	return own
}

func (a *attempt) call(msg *message.Message, returned chan<- error) {
	err := errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value: fmt.Sprint(value), stack: string(debug.Stack())}
		}
		returned <- err
	}()
	if _, err = a.handler(msg); err != nil {
		_ = err.Error() // a nil pointer in an error interface panics here, where it is the handler's own failure
		return
	}
	select {
	case <-msg.Nacked():
		err = errNacked
	default:
	}
}

// await returns the handler's error, or abandons a handler that overruns.
func (a *attempt) await(ctx context.Context, returned <-chan error) error {
	select {
	case err := <-returned:
		return err
	case <-ctx.Done():
	}
	for excused := true; excused; {
		excused = a.publishing.Load() > 0
		select {
		case err := <-returned:
			return err
		case <-time.After(min(a.timeout, maxOverrun)):
			excused = excused || a.publishing.Load() > 0
		}
	}
	gone := a.d.Ticket.Abandon()
	go func() {
		<-returned
		gone()
	}()
	return errAbandoned
}

// publish waits for the broker however long that takes, whatever the handler's deadline. If it gave up, the handler
// would have to run again, side effects and all, for as long as some other route's queue is full.
func (a *attempt) publish(routingKey string, followUp *message.Message) error {
	ctx := followUp.Context()
	if ctx.Err() != nil && !a.delayed.Load() {
		return ctx.Err()
	}
	a.publishing.Add(1)
	defer a.publishing.Add(-1)

	followUp.SetContext(a.life)
	err := a.d.Broker.Publish(routingKey, followUp)
	if ctx.Err() != nil {
		a.delayed.Store(true)
	}
	return err
}

// withValuesOf ends with one context, and has the values of another, such as the router's name for the handler.
type withValuesOf struct {
	context.Context
	values context.Context
}

func (c withValuesOf) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
