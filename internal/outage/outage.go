// Package outage pauses a route while its endpoint is down, so that the backlog waits in the broker instead of burning
// its retries.
package outage

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/middleware"
	"example.com/webhooks/internal/webhook"
)

const (
	// eventsToPause is how many different events must find the endpoint unavailable, with no success between.
	eventsToPause = 5
	firstInterval = 250 * time.Millisecond
	maxInterval   = 30 * time.Second
)

// Breaker lets attempts through until the endpoint is down. Then it lets through one at growing intervals, as a probe,
// and after an answer twice as many in each round.
type Breaker struct {
	concurrency int
	log         *slog.Logger

	mu          sync.Mutex
	unavailable map[string]struct{} // the events that found it so since the last success
	limit       int                 // attempts allowed at once; zero while paused
	running     int
	probing     bool
	interval    time.Duration
	nextProbe   time.Time
	changed     chan struct{} // closed to wake those who wait; nil when nobody does
}

// NewBreaker returns the breaker for a route that runs this many attempts at once.
func NewBreaker(concurrency int, log *slog.Logger) *Breaker {
	return &Breaker{concurrency: concurrency, log: log, limit: concurrency, unavailable: map[string]struct{}{}}
}

// Paused reports whether the route is waiting for its endpoint.
func (b *Breaker) Paused() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit == 0
}

// Middleware holds events back while the route is paused.
func (b *Breaker) Middleware() message.HandlerMiddleware {
	return middleware.New(func(msg *message.Message, d *delivery.Delivery, next middleware.Next) error {
		probe, err := b.enter(msg.Context())
		if err != nil {
			return middleware.ErrInterrupted
		}
		err = next(msg)
		b.leave(d.Key, probe, err)
		return err
	})
}

func (b *Breaker) enter(ctx context.Context) (probe bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.running >= b.limit {
		var due <-chan time.Time
		if b.limit == 0 && !b.probing {
			if probe = !time.Now().Before(b.nextProbe); probe {
				b.probing = true
				break
			}
			due = time.After(time.Until(b.nextProbe))
		}
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed := b.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
		b.mu.Lock()
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
	}
	b.running++
	return probe, nil
}

func (b *Breaker) leave(event string, probe bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	b.probing = b.probing && !probe

	switch {
	case err == nil:
		if b.interval > 0 {
			b.log.Info("the endpoint is back; the route resumes")
		}
		clear(b.unavailable)
		b.interval = 0
		b.widen()
	case webhook.IsUnavailable(err):
		if len(b.unavailable) < eventsToPause {
			b.unavailable[event] = struct{}{}
		}
		if len(b.unavailable) == eventsToPause && (b.limit > 0 || probe) {
			b.pause()
		}
	case b.limit > 0 || probe:
		// The event failed for a reason of its own. That is no cause to stay paused, and no proof of health either, so
		// the next unavailable one pauses the route again.
		b.widen()
	}

	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

func (b *Breaker) widen() { b.limit = min(b.limit+1, b.concurrency) }

func (b *Breaker) pause() {
	if b.interval == 0 {
		b.log.Warn("the endpoint is down; the route is paused, and probes it")
	}
	b.limit = 0
	b.interval = min(max(2*b.interval, firstInterval), maxInterval)
	b.nextProbe = time.Now().Add(b.interval)
}
