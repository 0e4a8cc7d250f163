// Package wait has the ways in which the worker waits: for a time, with backoff, and for a batch to fill.
package wait

import (
	"context"
	"runtime"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// For sleeps for d, and returns the context's error if that ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Backoff sleeps for longer each time, from about 25 ms to about 2 s. The zero value is ready.
type Backoff struct{ policy *backoff.ExponentialBackOff }

// Sleep waits for the next interval, and returns the context's error if that ends first.
func (b *Backoff) Sleep(ctx context.Context) error { return For(ctx, b.Next()) }

// Next returns the next interval.
func (b *Backoff) Next() time.Duration {
	if b.policy == nil {
		b.policy = backoff.NewExponentialBackOff()
		b.policy.InitialInterval, b.policy.MaxInterval, b.policy.Multiplier = 25*time.Millisecond, 2*time.Second, 2
	}
	return b.policy.NextBackOff()
}

// Reset goes back to the shortest interval.
func (b *Backoff) Reset() { b.policy = nil }

// Until calls try, with backoff, until it succeeds or ctx ends. It tries at least once, and returns try's last error.
func Until(ctx context.Context, try func() error) error {
	var backoff Backoff
	for {
		if err := try(); err == nil || backoff.Sleep(ctx) != nil {
			return err
		}
	}
}

// Gather lets other goroutines run for as long as they add to a batch, whose size it is told. No timer is involved, so
// a busy process makes large batches and a quiet one waits for nothing.
func Gather(size func() int) {
	const maxYields = 20
	for range maxYields {
		before := size()
		if runtime.Gosched(); size() == before {
			return
		}
	}
}
