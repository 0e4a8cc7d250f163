package middleware

import (
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

const (
	strikesToRunAlone = 2
	strikesToPark     = 4
	strikeTTL         = 7 * 24 * time.Hour
)

var errCrashed = parkError{
	fmt.Errorf("the process died %d times while running this event, the last %d with nothing else running",
		strikesToPark, strikesToPark-strikesToRunAlone), webhook.Crashed,
}

// withStrike runs a redelivered event in a way that finds the one which keeps killing the process.
//
// A crash redelivers every prefetched event, so the broker's delivery count proves nothing. Instead the event gets a
// strike in the store before it runs, and loses all its strikes when it returns. One with two runs alone, which clears
// its neighbours, and one with four is parked.
func withStrike(life context.Context, notes store.Store, msg *message.Message, run func() Result) Result {
	ctx, d := context.Background(), delivery.Of(msg)
	key := "strikes/" + d.Fingerprint(msg)
	note, err := notes.Note(ctx, key)
	var strikes byte
	if len(note) > 0 {
		strikes = note[0]
	}
	switch {
	case err != nil:
		return Result{Err: errStore}
	case strikes >= strikesToRunAlone && !d.Ticket.Alone():
		// Identical events without ids share a note, so it is only alone that a count proves anything.
		return Result{Err: errSuspect}
	case strikes < strikesToPark && notes.SetNote(ctx, key, []byte{strikes + 1}, strikeTTL) != nil:
		return Result{Err: errStore}
	}
	defer wait.Until(life, func() error { return notes.SetNote(ctx, key, nil, 0) }) //nolint:errcheck // it expires
	if strikes >= strikesToPark {
		return Result{Err: errCrashed}
	}
	return run()
}
