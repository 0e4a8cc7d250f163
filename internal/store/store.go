// Package store remembers which events have succeeded. It holds the interface, and its folders hold the engines:
// embedded for one process, postgres and redis for several.
package store

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Store keeps idempotency records and small notes. Its methods are safe for concurrent use. They return an error when
// the store cannot be reached, and may then be called again.
type Store interface {
	// Claim tries to take key for one attempt. A claim that is Acquired lasts until Complete or Release, for as long
	// as this process lives.
	Claim(ctx context.Context, key string) (Claim, error)
	// Complete records durably that key succeeded, and ends the claim. After an error the claim is still held.
	Complete(ctx context.Context, key string, digest uint64) error
	// Release ends a claim without a record. It cannot fail: at worst the claim's lease runs out.
	Release(ctx context.Context, key string)

	// Note returns what SetNote last kept under key, or nil.
	Note(ctx context.Context, key string) ([]byte, error)
	// SetNote durably keeps a few bytes under key for at least ttl. A nil value removes the note.
	SetNote(ctx context.Context, key string, value []byte, ttl time.Duration) error

	// Ping returns the error that a claim of a new key would get, whichever key it is.
	Ping(ctx context.Context) error
	Close() error
}

// Config is what every engine is opened with.
type Config struct {
	Namespace string
	Retention time.Duration // how long a record lasts
	Log       *slog.Logger
	Report    Report
}

// Report is told of each error that an engine has no caller to return to. It must not wait.
type Report func(Operation, error)

// Operation names a kind of work that can fail, in logs and metrics.
type Operation string

// The methods of a [Store], and then the work that engines do in the background.
const (
	OpClaim    Operation = "claim"
	OpComplete Operation = "complete"
	OpRelease  Operation = "release"
	OpNote     Operation = "note"
	OpPing     Operation = "ping"
	OpRenew    Operation = "renew"
	OpLoad     Operation = "load"
	OpSweep    Operation = "sweep"
	OpCompact  Operation = "compact"
)

// Operations lists every [Operation].
var Operations = []Operation{OpClaim, OpComplete, OpRelease, OpNote, OpPing, OpRenew, OpLoad, OpSweep, OpCompact}

// Claim is the answer to a request for a key.
type Claim struct {
	State  State
	Digest uint64 // when Done: what Complete was given

	// Only a store that can run handlers in its transactions sets these.
	FollowUps  []FollowUp // when Done: those that were committed with the record
	Transactor any        // when Acquired: whatever the store needs to find again in the [Record]
}

// State is what the store knows of a key.
type State int

// The states of a key.
const (
	Acquired State = iota + 1 // the caller now holds it
	Busy                      // another attempt holds it
	Done                      // it has succeeded within the retention time
)

// Errors that every engine shares.
var (
	ErrClosed     = errors.New("the store is closed")
	ErrUnreadable = errors.New("the store holds a value that this release cannot read")
)
