package middleware

import (
	"cmp"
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

	leader     atomic.Pointer[attempt] // in a batch: the attempt on whose goroutine the handler runs
	publishing atomic.Int32            // follow-up events that wait for the broker
	delayed    atomic.Bool             // the handler's context ended during such a wait
}

func (a *attempt) run() Result {
	if a.msg.Context().Err() != nil {
		return Result{Err: errInterrupted}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.msg.Context()), a.timeout)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()

	// On a goroutine of its own, the handler can be left behind if it overruns.
	began, returned, own := time.Now(), make(chan error, 1), a.handlersMessage(ctx)
	go a.call(own, returned)
	err := a.await(ctx, returned)

	switch {
	case err == nil:
	case a.life.Err() != nil:
		err = errInterrupted
	case a.running().delayed.Load() && !webhook.IsPermanent(err) && !errors.Is(err, errAbandoned):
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
		Header: webhook.Header(own.Metadata), Publish: a.publish, Together: a.together,
	}))
	return own
}

func (a *attempt) call(msg *message.Message, returned chan<- error) {
	growStack(false)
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
		excused = a.excused()
		select {
		case err := <-returned:
			return err
		case <-time.After(min(a.timeout, maxOverrun)):
			excused = excused || a.excused()
		}
	}
	gone := a.d.Ticket.Abandon()
	go func() {
		_ = <-returned //nolint:staticcheck // the attempt has been charged already
		gone()
	}()
	return errAbandoned
}

// excused reports whether the attempt is late only because it waits for the broker, or for the rest of its batch.
func (a *attempt) excused() bool { return a.publishing.Load() > 0 || a.d.Ticket.Following() }

// running returns the attempt whose goroutine and deadline the handler has.
func (a *attempt) running() *attempt { return cmp.Or(a.leader.Load(), a) }

// together joins the event to the rest of its batch. One of them leads, and calls the handler for all.
func (a *attempt) together(event any, call func([]any) ([]error, error)) error {
	type member struct {
		attempt *attempt
		event   any
	}
	return a.d.Ticket.Together(member{a, event}, func(members []any) ([]error, error) {
		events := make([]any, len(members))
		for i, m := range members {
			joined, _ := m.(member)
			joined.attempt.leader.Store(a)
			events[i] = joined.event
		}
		return call(events)
	})
}

// publish waits for the broker however long that takes, whatever the handler's deadline. If it gave up, the handler
// would have to run again, side effects and all, for as long as some other route's queue is full.
func (a *attempt) publish(routingKey string, followUp *message.Message) error {
	ctx, running := followUp.Context(), a.running()
	if record := store.RecordOf(ctx); record != nil { // it is sent after the commit
		return record.Add(store.FollowUp{
			RoutingKey: routingKey, ID: followUp.UUID, Header: followUp.Metadata, Body: followUp.Payload,
		})
	}
	if ctx.Err() != nil && !running.delayed.Load() {
		return ctx.Err()
	}
	running.publishing.Add(1)
	defer running.publishing.Add(-1)

	followUp.SetContext(a.life)
	err := a.d.Broker.Publish(routingKey, followUp)
	if ctx.Err() != nil {
		running.delayed.Store(true)
	}
	return err
}
