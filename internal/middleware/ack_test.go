package middleware

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

type copier struct {
	delivery.Broker
	err    error
	copies int
}

func (c *copier) Copy(*delivery.Delivery) error {
	c.copies++
	return c.err
}

func TestAckAfterSuccess(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		outcome           webhook.Outcome
		innerErr, copyErr error
		copies            int
		acked             bool
	}{
		{outcome: webhook.Done, acked: true},
		{outcome: webhook.Duplicate, acked: true},
		{outcome: webhook.Retried, copies: 1, acked: true},
		{outcome: webhook.Deferred, copies: 1, acked: true},
		{outcome: webhook.Parked, copies: 1, acked: true},
		{outcome: webhook.Sorted, copies: 1, acked: true},
		{outcome: webhook.Retried, copyErr: errFailed, copies: 1},
		{outcome: webhook.Parked, copyErr: errFailed, copies: 1},
		{outcome: webhook.Retried, innerErr: ErrInterrupted},
		{outcome: webhook.Interrupted},
		{outcome: ""},
	} {
		msg, d := event(t.Context(), "1", "")
		broker := &copier{err: tc.copyErr}
		d.Broker, d.Fate.Outcome = broker, tc.outcome

		err := through(AckAfterSuccess(), msg, returning(tc.innerErr))
		assert.Equal(t, tc.acked, err == nil, "%+v", tc)
		assert.Equal(t, tc.copies, broker.copies, "%+v", tc)
		assert.Equal(t, !tc.acked, d.Fate.Outcome == webhook.Interrupted, "%+v", tc)
	}
}
