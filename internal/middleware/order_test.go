package middleware

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

var byKey = webhook.OrderBy("header:key")

func keyed(key, id string) event { return event{id: id, header: message.Metadata{"key": key}} }

func TestAFailureHoldsUpItsKeyAlone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var calls []string
		began := time.Now()
		r := newRig(t, func(msg *message.Message) error {
			calls = append(calls, fmt.Sprintf("%s at %v", msg.UUID, time.Since(began)))
			return map[string]error{"a1": errFailed}[msg.UUID]
		}, byKey, webhook.Concurrency(1))

		a1, a2, b1 := r.admit(keyed("a", "a1")), r.admit(keyed("a", "a2")), r.admit(keyed("b", "b1"))
		var handling sync.WaitGroup
		for _, msg := range []*message.Message{a2, a1, b1} { // the router's goroutines start in any order
			handling.Go(func() { r.handle(msg) })
			synctest.Wait()
		}
		handling.Wait()
		assert.Equal(t, []string{"a1 at 0s", "b1 at 0s", "a1 at 1s", "a1 at 1m1s", "a2 at 1m1s"}, calls)
		assert.Len(t, r.fates[a1], 3, "the observers hear of each retry")
		require.Len(t, r.copies, 1)
		assert.Equal(t, webhook.Exhausted, r.copies[0].Reason)
		assert.Len(t, r.copies[0].History, 3)
	})
}

// The notes are spelt out, key and value, because those of an earlier release must go on working.
func TestARedeliveredEventResumesFromItsNote(t *testing.T) {
	t.Parallel()
	const history = `"history":[{"time":"2026-01-01T00:00:00Z","attempt":2,"error":"no"}]`
	for note, want := range map[string]delivery.Fate{
		`{"spent":2,"due":"2026-01-01T00:00:00Z",` + history + `}`:                   {Outcome: webhook.Done, Spent: 3},
		`{"spent":2,"due":"2026-01-01T00:00:00Z","parked":"poison",` + history + `}`: {Outcome: webhook.Parked, Spent: 2},
	} {
		r := newRig(t, returning(nil), byKey)
		require.NoError(t, r.store.SetNote(t.Context(), "order/r::1/a45f27d79c625b45", []byte(note), time.Hour))
		e := keyed("k", "1")
		e.body, e.Redelivered = `{"a":1}`, true

		fate := r.deliver(e)
		assert.Equal(t, want, delivery.Fate{Outcome: fate.Outcome, Spent: fate.Spent})
		assert.Len(t, fate.History, 1)
	}
}

// The lanes are spelt out because events queued by an earlier release are already in them.
func TestAKeyKeepsItsLane(t *testing.T) {
	t.Parallel()
	r := newRig(t, notCalled(t), byKey, func(route *webhook.Route) { route.Lanes = 4 })
	var lanes []int
	for _, key := range []string{"a", "b", "c", "d", "cus_1", "cus_2"} {
		fate := r.deliver(keyed(key, "1"))
		assert.Equal(t, webhook.Sorted, fate.Outcome)
		lanes = append(lanes, fate.Lane)
	}
	assert.Equal(t, []int{3, 3, 3, 2, 3, 2}, lanes)
}
