package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// OnBatch is [On] for a handler that takes several events at once. A batch is whatever is waiting, up to [BatchSize],
// so a lone event goes at once. It has at most one event for each order key. Concurrency and Limit count batches.
//
// Each event keeps its own id, retries and fate. To fail some, return [BatchErrors]. After any other error the batch is
// split and run again until the failure has an owner, and only that event is charged, so fn may see an event twice.
// An error marked [Unavailable] or [RetryAfter] is not split: it is that of every event.
func OnBatch[T any](name, pattern string, fn func(context.Context, []Event[T]) error, opts ...Option) Route {
	batched := func(r *Route) {
		r.Batched, r.BatchSize, r.Concurrency = true, defaultBatchSize, defaultBatchConcurrency
	}

	return On(name, pattern, func(ctx context.Context, e Event[T]) error {
		e.values = context.WithoutCancel(ctx)
		call := func(members []any) (each []error, whole error) {
			events := make([]Event[T], len(members))
			for i, member := range members {
				events[i] = member.(Event[T])
			}
			err := fn(WithAttempt(ctx, &Attempt{Batch: true}), events)
			each, named := errors.AsType[BatchErrors](err)
			switch {
			case err == nil:
				return make([]error, len(events)), nil
			case named && len(each) == len(events):
				return each, nil
			case named:
				return nil, fmt.Errorf("the handler returned %d errors for %d events", len(each), len(events))
			}
			return nil, err
		}
		if together := AttemptOf(ctx).Together; together != nil {
			return together(e, call)
		}
		return errors.New("a batch handler runs only in the worker, or in webhooktest")
	}, append([]Option{batched}, opts...)...)
}

const (
	defaultBatchSize        = 500
	defaultBatchConcurrency = 4
)

// BatchSize sets the most events that a handler of [OnBatch] is given at once.
func BatchSize(n int) Option { return func(r *Route) { r.BatchSize = n } }

// BatchErrors is a batch handler's answer for each of its events, in their order. A nil entry says that the event is
// done, so go through all of them before returning it.
type BatchErrors []error

func (b BatchErrors) Error() string {
	failed := slices.DeleteFunc(slices.Clone(b), func(err error) bool { return err == nil })
	return fmt.Sprintf("%d of %d events failed", len(failed), len(b))
}

// ErrRunAgain is the entry of [BatchErrors] for an event that the handler did not get to, or whose work it had to
// undo because of another. The event runs again at once, in a smaller batch, at no charge.
var ErrRunAgain = errors.New("another event of its batch failed")

// ErrNoEvent is returned by [Publish] and by the forwarder's Post for the context of a whole batch.
var ErrNoEvent = errors.New("in a batch, name the event that gives this call its id: pass e.Context(ctx)")

// Context returns ctx for work on this event alone. In a batch, [Publish] and the forwarder's Post need it: batches
// regroup when they are retried, so an id can come only from an event.
func (e Event[T]) Context(ctx context.Context) context.Context {
	if e.values == nil {
		return ctx
	}
	return eventContext{ctx, e.values}
}

// eventContext ends with the batch's context, and has the values of one event's.
type eventContext struct {
	context.Context
	event context.Context
}

func (c eventContext) Value(key any) any {
	if value := c.event.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}
