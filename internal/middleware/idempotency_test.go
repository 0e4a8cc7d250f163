package middleware

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
)

func TestOnlySuccessMakesADuplicate(t *testing.T) {
	t.Parallel()
	once := Idempotency(t.Context(), newStore(t))
	msg, _ := event(t.Context(), "1", "body")

	assert.ErrorIs(t, through(once, msg, returning(errFailed)), errFailed)
	assert.NoError(t, through(once, msg, func(*message.Message) error {
		assert.ErrorIs(t, through(once, msg, notCalled(t)), errWait, "while the first holds the claim")
		return nil
	}))
	assert.ErrorIs(t, through(once, msg, notCalled(t)), errDuplicate)
}

func TestAReusedID(t *testing.T) {
	t.Parallel()
	once := Idempotency(t.Context(), newStore(t))
	first, _ := event(t.Context(), "1", "body")
	require.NoError(t, through(once, first, returning(nil)))

	other, d := event(t.Context(), "1", "another body")
	assert.ErrorIs(t, through(once, other, notCalled(t)), errConflict)
	other.Payload, d.RoutingKey = first.Payload, "another.key"
	assert.ErrorIs(t, through(once, other, notCalled(t)), errConflict)
	d.IDKind = delivery.TrustedID
	assert.ErrorIs(t, through(once, other, notCalled(t)), errDuplicate)
	d.IDKind = delivery.GeneratedID
	assert.ErrorIs(t, through(once, other, returning(errFailed)), errFailed)
}

// flaky fails its first calls of Complete.
type flaky struct {
	store.Store
	failures int
}

func (f *flaky) Complete(ctx context.Context, key string, digest uint64) error {
	if f.failures--; f.failures >= 0 {
		return errFailed
	}
	return f.Store.Complete(ctx, key, digest)
}

func TestTheRecordOfASuccessIsTriedAgain(t *testing.T) {
	t.Parallel()
	once := Idempotency(t.Context(), &flaky{Store: newStore(t), failures: 2})
	msg, _ := event(t.Context(), "1", "")
	require.NoError(t, through(once, msg, returning(nil)))
	assert.ErrorIs(t, through(once, msg, notCalled(t)), errDuplicate)
}
