package rabbit

import (
	"math"
	"time"

	"example.com/webhooks/internal/webhook"
)

const (
	// maxBacklog is how long prefetched events may need to get their turn. The broker takes back whatever stays
	// unacknowledged for 30 minutes.
	maxBacklog = 25 * time.Minute

	// orderedHold is how many events may wait behind their key's first before a lane pauses.
	orderedHold = 2000
)

// Prefetch returns the prefetch to ask the broker for: enough to keep every slot busy, but no more than the route can
// work through before the broker's acknowledgement timeout.
func Prefetch(p webhook.Policy) int {
	window := p.Prefetch
	if window == 0 {
		window = min(4*p.Concurrency, max(3*p.Concurrency, 256))
		if p.Ordered() {
			window += orderedHold
		}
	}
	if !p.Ordered() { // an ordered route holds events on purpose, and keeps their budgets in the store
		window = min(window, p.Concurrency*int(maxBacklog/p.Timeout))
	}
	if p.Rate > 0 && !p.Ordered() {
		window = int(min(float64(window), p.Rate.PerSecond()*(maxBacklog-p.Timeout).Seconds()))
	}
	return min(max(window, 1), math.MaxUint16)
}
