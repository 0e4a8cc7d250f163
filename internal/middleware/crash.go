package middleware

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

const (
	strikesToRunAlone = 2
	strikesToPark     = 4
	strikeTTL         = 7 * 24 * time.Hour

	shared, alone = 1, math.MaxInt32
)

var errCrashed = parkError{
	fmt.Errorf("the process died %d times while running this event, the last %d with nothing else running",
		strikesToPark, strikesToPark-strikesToRunAlone), webhook.Crashed,
}

// Crashes finds the event that keeps killing the process. Use one for all routes.
//
// A crash redelivers every prefetched event, so the broker's delivery count proves nothing. Instead a redelivered event
// gets a strike before it runs, and loses all its strikes when it returns. One with two runs alone, which clears its
// neighbours, and one with four is parked.
func Crashes(life context.Context, notes store.Store) message.HandlerMiddleware {
	c := crashes{life: life, notes: notes, process: semaphore.NewWeighted(alone)}
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		if d.Redelivered {
			return c.runSuspect(msg, "strikes/"+Fingerprint(msg, d), next)
		}
		return c.run(msg, shared, next)
	})
}

type crashes struct {
	life    context.Context
	notes   store.Store
	process *semaphore.Weighted
}

func (c crashes) run(msg *message.Message, share int64, next Next) error {
	if c.process.Acquire(msg.Context(), share) != nil {
		return ErrInterrupted
	}
	defer c.process.Release(share)
	return next(msg)
}

func (c crashes) runSuspect(msg *message.Message, key string, next Next) error {
	strikes, err := c.strikes(key)
	if err != nil {
		return err
	}
	if strikes < strikesToRunAlone {
		return c.run(msg, shared, func(msg *message.Message) error { return c.strike(msg, key, strikes, next) })
	}
	return c.run(msg, alone, func(msg *message.Message) error {
		// Identical events without ids share a key, so the first count may have been of a twin that was only running.
		if strikes, err = c.strikes(key); err != nil {
			return err
		}
		return c.strike(msg, key, strikes, next)
	})
}

func (c crashes) strikes(key string) (byte, error) {
	note, err := c.notes.Note(context.Background(), key)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errWait, err)
	}
	if len(note) == 0 {
		return 0, nil
	}
	return note[0], nil
}

func (c crashes) strike(msg *message.Message, key string, strikes byte, next Next) error {
	ctx := context.Background()
	defer wait.Until(c.life, func() error { return c.notes.SetNote(ctx, key, nil, 0) }) //nolint:errcheck // it expires
	if strikes >= strikesToPark {
		return errCrashed
	}
	if err := c.notes.SetNote(ctx, key, []byte{strikes + 1}, strikeTTL); err != nil {
		return fmt.Errorf("%w: %w", errWait, err)
	}
	return next(msg)
}
