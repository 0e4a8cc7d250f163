package middleware

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

func TestPoison(t *testing.T) {
	t.Parallel()
	for err, want := range map[error]webhook.Reason{
		nil:                            "",
		errFailed:                      "",
		webhook.Unavailable(errFailed): "",
		webhook.Permanent(errFailed):   webhook.Poison,
		fmt.Errorf("wrapped: %w", webhook.Permanent(errFailed)): webhook.Poison,
	} {
		assert.Equal(t, want, newRig(t, returning(err)).deliver(event{id: "1"}).Reason, "%v", err)
	}
}

func TestAnUnreadableBodyIsPoison(t *testing.T) {
	t.Parallel()
	fate := newRig(t, notCalled(t)).deliver(event{Delivery: delivery.Delivery{Unreadable: errFailed}})
	assert.Equal(t, webhook.Poison, fate.Reason)
	assert.Zero(t, fate.Spent)
}

func TestAStaleBindingsEventIsParked(t *testing.T) {
	t.Parallel()
	r := newRig(t, returning(nil))
	retry := event{Delivery: delivery.Delivery{RoutingKey: "x"}}
	assert.Empty(t, r.deliver(retry).Reason, "a retry or a replay is not judged")
	assert.Empty(t, r.deliver(event{Delivery: delivery.Delivery{Routed: true}}).Reason)

	fate := newRig(t, notCalled(t)).deliver(event{Delivery: delivery.Delivery{RoutingKey: "x", Routed: true}})
	assert.Equal(t, webhook.Unmatched, fate.Reason)
}
