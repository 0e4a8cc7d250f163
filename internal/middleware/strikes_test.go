package middleware

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// withStrikes admits a redelivered event that has had this many strikes, and returns the key of their note.
func withStrikes(r *rig, strikes byte) (*message.Message, string) {
	msg := r.admit(event{id: "1", Delivery: delivery.Delivery{Redelivered: true}})
	key := "strikes/" + delivery.Of(msg).Fingerprint(msg)
	require.NoError(r.t, r.store.SetNote(r.t.Context(), key, []byte{strikes}, time.Hour))
	return msg, key
}

func TestStrikes(t *testing.T) {
	t.Parallel()
	for before, alone := range []bool{false, false, true, true} {
		synctest.Test(t, func(t *testing.T) {
			var r *rig
			var key string
			r = newRig(t, func(msg *message.Message) error {
				if msg.UUID == "neighbour" {
					return nil
				}
				during, err := r.store.Note(t.Context(), key)
				assert.NoError(t, err)
				assert.Equal(t, []byte{byte(before + 1)}, during)

				brief, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				assert.Equal(t, !alone, r.deliver(event{ctx: brief, id: "neighbour"}).Ran, "%d strikes", before)
				return errFailed
			})
			var suspect *message.Message
			suspect, key = withStrikes(r, byte(before))
			require.ErrorIs(t, r.handle(suspect).Err, errFailed)

			after, err := r.store.Note(t.Context(), key)
			require.NoError(t, err)
			assert.Nil(t, after, "any return clears the strikes")
		})
	}
}

func TestFourStrikesPark(t *testing.T) {
	t.Parallel()
	r := newRig(t, notCalled(t))
	suspect, _ := withStrikes(r, 4)
	assert.Equal(t, webhook.Crashed, r.handle(suspect).Reason)
}
