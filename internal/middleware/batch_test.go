package middleware

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

type numbers = []webhook.Event[int]

func newBatchRig(t *testing.T, fn func(context.Context, numbers) error, opts ...webhook.Option) *rig {
	batched := webhook.OnBatch("r", "#", fn)
	isBatched := func(r *webhook.Route) { r.Batched, r.BatchSize, r.Concurrency = true, 100, 1 }
	return newRig(t, batched.Handler, append([]webhook.Option{isBatched}, opts...)...)
}

// deliverAll has the events 0 to n-1 wait together, and returns their fates.
func (r *rig) deliverAll(n int, change func(i int, e *event)) []delivery.Fate {
	blocker := r.Gate.Enter("")
	require.NoError(r.t, blocker.Start(r.t.Context(), gate.Request{}))
	fates := make([]delivery.Fate, n)
	var handling sync.WaitGroup
	for i := range n {
		e := event{id: strconv.Itoa(i), body: strconv.Itoa(i)}
		if change != nil {
			change(i, &e)
		}
		msg := r.admit(e)
		handling.Go(func() { fates[i] = r.handle(msg) })
		synctest.Wait()
	}
	blocker.Finish(gate.NotRun)
	handling.Wait()
	return fates
}

func dataOf(events numbers) (data []int) {
	for _, e := range events {
		data = append(data, e.Data)
	}
	return data
}

func TestHoweverABatchFailsOnlyTheEventAtFaultIsCharged(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(context.Context, numbers) error{
		"an error":   func(context.Context, numbers) error { return errFailed },
		"a panic":    func(context.Context, numbers) error { panic("boom") },
		"a timeout":  func(ctx context.Context, _ numbers) error { <-ctx.Done(); return ctx.Err() },
		"a hang":     func(context.Context, numbers) error { time.Sleep(time.Hour); return nil },
		"a miscount": func(_ context.Context, events numbers) error { return make(webhook.BatchErrors, len(events)+1) },
		"undone work": func(_ context.Context, events numbers) error {
			errs := slices.Repeat(webhook.BatchErrors{webhook.ErrRunAgain}, len(events))
			errs[slices.Index(dataOf(events), 7)] = errFailed
			return errs
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newBatchRig(t, func(ctx context.Context, events numbers) error {
				if slices.Contains(dataOf(events), 7) {
					return fail(ctx, events)
				}
				return nil
			})
			for i, fate := range r.deliverAll(100, nil) {
				require.Equal(t, map[bool]webhook.Outcome{true: webhook.Retried, false: webhook.Done}[i == 7], fate.Outcome, name)
				require.Equal(t, 1, fate.Spent, name)
			}
			assert.LessOrEqual(t, r.Gate.State().Abandoned, 7, "one for each halving, not one for each event")
			time.Sleep(2 * time.Hour)
		})
	}
}

func TestAnUnavailableEndpointIsNotSplit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		r := newBatchRig(t, func(_ context.Context, events numbers) error {
			sizes = append(sizes, len(events))
			return webhook.Unavailable(errFailed)
		})
		charged := 0
		for _, fate := range r.deliverAll(103, nil) {
			require.Equal(t, webhook.Retried, fate.Outcome)
			charged += fate.Spent
		}
		assert.Equal(t, []int{100, 1, 1, 1}, sizes, "a route that is down tries one event at a time")
		assert.Equal(t, 4, charged)
	})
}

func TestWhatGoesIntoOneBatch(t *testing.T) {
	t.Parallel()
	failedBefore := delivery.History{{Attempt: 1}}
	for name, c := range map[string]struct {
		change  func(i int, e *event)
		options []webhook.Option
		want    [][]int
	}{
		"up to the size": {nil, []webhook.Option{webhook.BatchSize(4)}, [][]int{{0, 1, 2, 3}, {4, 5}}},
		"one copy of an id": {func(i int, e *event) {
			e.id, e.body = strconv.Itoa(i%3), strconv.Itoa(i%3)
		}, nil, [][]int{{0, 1, 2}}},
		"retries apart": {func(i int, e *event) {
			if i%2 == 1 {
				e.Spent, e.History = 1, failedBefore
			}
		}, nil, [][]int{{0, 2, 4}, {1, 3, 5}}},
		"one event of a key": {func(i int, e *event) { e.header = message.Metadata{"key": strconv.Itoa(min(i, 3))} },
			[]webhook.Option{byKey}, [][]int{{0, 1, 2, 3}, {4}, {5}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var batches [][]int
			r := newBatchRig(t, func(_ context.Context, events numbers) error {
				batches = append(batches, dataOf(events))
				return nil
			}, c.options...)
			began := time.Now()
			r.deliverAll(6, c.change)
			assert.Equal(t, c.want, batches, name)
			assert.Zero(t, time.Since(began), "no batch waits to fill")
		})
	}
}

func TestACrashSuspectIsInNoBatch(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		r := newBatchRig(t, func(_ context.Context, events numbers) error {
			batches = append(batches, dataOf(events))
			return nil
		})
		r.deliverAll(4, func(i int, e *event) {
			if e.Redelivered = true; i == 1 {
				msg := r.admit(*e)
				require.NoError(t, r.store.SetNote(t.Context(), "strikes/"+delivery.Of(msg).Fingerprint(msg), []byte{2}, time.Hour))
			}
		})
		assert.Equal(t, [][]int{{0, 2, 3}, {1}}, batches)
	})
}

func TestABatchTakesOneTurnOfTheRate(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newBatchRig(t, func(context.Context, numbers) error { return nil }, webhook.Limit(1, time.Second))
		began := time.Now()
		r.deliverAll(300, nil)
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestABatchWaitsForTheBrokerAsOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		calls, roomAt := 0, time.Now().Add(time.Hour)
		r := newBatchRig(t, func(ctx context.Context, events numbers) (err error) {
			calls++
			for _, e := range slices.Backward(events) {
				err = errors.Join(err, webhook.Publish(e.Context(ctx), "receipt", e.Data))
			}
			return err
		})
		r.publish = func(*message.Message) error { time.Sleep(time.Until(roomAt)); return nil }
		for _, fate := range r.deliverAll(10, nil) {
			assert.Equal(t, webhook.Done, fate.Outcome)
		}
		assert.Equal(t, 1, calls)
	})
}

func TestAMiddlewareThatLetsOneEventThroughAtATimeDoesNotHangABatch(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		turn := make(chan struct{}, 1)
		r := newBatchRig(t, func(context.Context, numbers) error { return nil },
			webhook.Use(func(next message.HandlerFunc) message.HandlerFunc {
				return func(msg *message.Message) ([]*message.Message, error) {
					turn <- struct{}{}
					defer func() { <-turn }()
					return next(msg)
				}
			}))
		for _, fate := range r.deliverAll(3, nil) {
			assert.Equal(t, webhook.Done, fate.Outcome)
		}
	})
}

func TestATransactionsFollowUpsAreSentOnlyAfterItsCommit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var sent []string
		endings := []error{store.Fault(errFailed), nil}
		r := newRig(t, func(msg *message.Message) error {
			assert.NoError(t, webhook.Publish(msg.Context(), "receipt", len(endings)))
			assert.Empty(t, sent)
			ending := endings[0]
			if endings = endings[1:]; ending == nil {
				store.RecordOf(msg.Context()).MarkCommitted()
				return errFailed // as a middleware might, after the commit
			}
			return ending
		}, func(r *webhook.Route) { r.Transactional = true })
		r.publish = func(msg *message.Message) error {
			sent = append(sent, string(msg.Payload))
			return nil
		}

		fate := r.deliver(event{id: "1"})
		assert.Equal(t, webhook.Done, fate.Outcome)
		assert.Equal(t, 1, fate.Spent, "the database's fault is not charged")
		assert.Equal(t, []string{"1"}, sent)
		assert.Contains(t, r.log.String(), "through no fault of the event")
	})
}
