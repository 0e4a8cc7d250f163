package outage

import (
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

var (
	errOwn  = errors.New("the event's own fault")
	errDown = webhook.Unavailable(errors.New("down"))
)

func attempt(t *testing.T, b *Breaker, id int, call func() error) {
	ctx := delivery.With(t.Context(), &delivery.Delivery{Key: strconv.Itoa(id)})
	handler := func(*message.Message) ([]*message.Message, error) { return nil, call() }
	_, _ = b.Middleware()(handler)(message.NewMessageWithContext(ctx, "", nil))
}

func newBreaker() *Breaker { return NewBreaker(8, slog.New(slog.DiscardHandler)) }

func pausedBreaker(t *testing.T) *Breaker {
	b := newBreaker()
	for id := range eventsToPause {
		assert.False(t, b.Paused())
		attempt(t, b, id, func() error { return errDown })
	}
	assert.True(t, b.Paused())
	return b
}

func TestWhatDoesNotPause(t *testing.T) {
	t.Parallel()
	b := newBreaker()
	for id := range 100 {
		attempt(t, b, id, func() error { return errOwn })
		attempt(t, b, 0, func() error { return errDown }) // one event, again and again
	}
	for id := range 100 {
		attempt(t, b, id, func() error { return errDown })
		attempt(t, b, id, func() error { return nil })
		assert.False(t, b.Paused())
	}
}

func TestProbesComeAtGrowingIntervals(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := pausedBreaker(t)
		var gaps []float64
		for id := range 9 {
			began := time.Now()
			attempt(t, b, id, func() error { return errDown })
			gaps = append(gaps, time.Since(began).Seconds())
		}
		assert.Equal(t, []float64{0.25, 0.5, 1, 2, 4, 8, 16, 30, 30}, gaps)
	})
}

// A probe that fails for its own reason must not leave the route crawling through a bad merchant's events.
func TestRampsUpAfterAnAnswer(t *testing.T) {
	t.Parallel()
	for _, answer := range []error{nil, errOwn} {
		synctest.Test(t, func(t *testing.T) {
			b, began := pausedBreaker(t), time.Now()
			var mu sync.Mutex
			var attempts sync.WaitGroup
			rounds := make([]int, 5)
			for id := range 1 + 1 + 2 + 4 + 8 {
				attempts.Go(func() {
					attempt(t, b, id, func() error {
						mu.Lock()
						rounds[time.Since(began)/time.Second]++
						mu.Unlock()
						time.Sleep(time.Second)
						return answer
					})
				})
			}
			attempts.Wait()
			assert.Equal(t, []int{1, 1, 2, 4, 8}, rounds)
		})
	}
}
