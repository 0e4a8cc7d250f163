package order

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

// The notes are spelt out, key and value, because those of an earlier release must go on working.
func TestARedeliveredEventResumesFromItsNote(t *testing.T) {
	t.Parallel()
	const history = `"history":[{"time":"2026-01-01T00:00:00Z","attempt":2,"error":"no"}]`
	for note, want := range map[string]delivery.Fate{
		`{"spent":2,"due":"2026-01-01T00:00:00Z",` + history + `}`:                   {Outcome: webhook.Done, Spent: 3},
		`{"spent":2,"due":"2026-01-01T00:00:00Z","parked":"poison",` + history + `}`: {Outcome: webhook.Parked, Spent: 2},
	} {
		notes := store.NewMemory()
		t.Cleanup(func() { _ = notes.Close() })
		require.NoError(t, notes.SetNote(t.Context(), "order/r::1/a45f27d79c625b45", []byte(note), time.Hour))

		d := &delivery.Delivery{Key: "r::1", RoutingKey: "a.b", OrderKey: "k", Attempt: 1, Redelivered: true}
		msg := message.NewMessageWithContext(delivery.With(t.Context(), d), "1", []byte(`{"a":1}`))
		_, err := RetryInPlace(t.Context(), notes, time.Hour, nil)(func(*message.Message) ([]*message.Message, error) {
			d.Fate = delivery.Fate{Outcome: webhook.Done, Spent: d.Attempt}
			return nil, nil
		})(msg)

		require.NoError(t, err)
		assert.Equal(t, want, delivery.Fate{Outcome: d.Fate.Outcome, Spent: d.Fate.Spent})
		assert.Len(t, d.History, 1)
	}
}
