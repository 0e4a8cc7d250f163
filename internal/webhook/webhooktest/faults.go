package webhooktest

import (
	"context"
	"errors"
	"sync"

	"example.com/webhooks/internal/store"
)

// faults is what goes wrong in an event's first delivery. [Result.Next] and [Result.Redeliver] have none.
type faults struct {
	publish error
	crash   bool
}

// FailPublish makes the broker refuse the event's follow-ups with err, as it does when the worker is stopped while they
// wait. [webhook.Publish] then returns err. In a Postgres handler it does not, since they are sent after the commit:
// the outcome is Interrupted, and [Result.Redeliver] sends them.
func FailPublish(err error) Option { return func(e *event) { e.faults.publish = err } }

// Crash ends the process between the handler's success and its record. The outcome is Interrupted, and
// [Result.Redeliver] shows what the restart does: most handlers run again. A Postgres handler's record has committed
// with its writes, so only its follow-ups are left to send.
func Crash() Option { return func(e *event) { e.faults.crash = true } }

var errCrash = errors.New("the process has crashed")

// crashingStore forgets the success of the keys that are marked.
type crashingStore struct {
	store.Store
	marked sync.Map
}

func (s *crashingStore) Complete(ctx context.Context, key string, digest uint64) error {
	if _, crashed := s.marked.Load(key); crashed {
		s.Release(ctx, key)
		return nil
	}
	return s.Store.Complete(ctx, key, digest)
}
