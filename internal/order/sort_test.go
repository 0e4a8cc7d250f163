package order

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// The lanes are spelt out because events queued by an earlier release are already in them.
func TestAKeyKeepsItsLane(t *testing.T) {
	t.Parallel()
	var lanes []int
	for _, key := range []string{"a", "b", "c", "d", "cus_1", "cus_2"} {
		d := &delivery.Delivery{Queue: "work", OrderKey: key}
		msg := message.NewMessageWithContext(delivery.With(t.Context(), d), "1", nil)
		_, err := Sort("work", webhook.Policy{Lanes: 4})(nil)(msg)
		require.NoError(t, err)
		assert.Equal(t, webhook.Sorted, d.Fate.Outcome)
		lanes = append(lanes, d.Fate.Lane)
	}
	assert.Equal(t, []int{3, 3, 3, 2, 3, 2}, lanes)
}
