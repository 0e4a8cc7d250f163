package store

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// On a transactional route the handler runs in a transaction of the store's database, and the event's record is written
// in that same transaction. This file is what the chain and such a store have to agree on.

// FollowUp is an event that a handler has published. It is kept with the handler's record, as JSON that later releases
// must go on reading, and sent after the commit and for each duplicate.
type FollowUp struct {
	RoutingKey string            `json:"routing_key"`
	ID         string            `json:"id"`
	Header     map[string]string `json:"header"`
	Body       []byte            `json:"body"`
}

// Record is the record that a handler's transaction is to write. The chain holds the claim on its key meanwhile.
type Record struct {
	Key        string
	Digest     uint64
	Transactor any // from the [Claim]

	mu        sync.Mutex // a handler may publish from several goroutines, or outlive its attempt
	followUps []FollowUp
	committed bool
}

// Begin forgets the follow-ups of an earlier transaction in the same attempt, which was rolled back.
func (r *Record) Begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.followUps = nil
}

// Add keeps a follow-up for the commit. It fails after the commit, when nothing could keep it any more.
func (r *Record) Add(followUp FollowUp) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.committed {
		return errors.New("the handler's transaction has already committed")
	}
	r.followUps = append(r.followUps, followUp)
	return nil
}

// FollowUps returns those that were added.
func (r *Record) FollowUps() []FollowUp {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.followUps)
}

// MarkCommitted says that the record is written. The event has then succeeded, whatever its attempt returns.
func (r *Record) MarkCommitted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committed = true
}

// Committed reports whether MarkCommitted was called.
func (r *Record) Committed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.committed
}

type recordKey struct{}

// WithRecord returns a context that carries r.
func WithRecord(ctx context.Context, r *Record) context.Context {
	return context.WithValue(ctx, recordKey{}, r)
}

// RecordOf returns the record of the event that ctx belongs to, or nil outside a transactional route.
func RecordOf(ctx context.Context) *Record {
	r, _ := ctx.Value(recordKey{}).(*Record)
	return r
}

// Fault marks a failure of a handler's transaction that is not the event's: the database is away, or chose it as a
// deadlock's victim. The event waits, and runs again at no charge.
func Fault(err error) error { return faultError{err} }

// IsFault reports whether err was marked by [Fault].
func IsFault(err error) bool {
	_, ok := errors.AsType[faultError](err)
	return ok
}

type faultError struct{ error }

func (e faultError) Unwrap() error { return e.error }
