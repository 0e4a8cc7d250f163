package middleware

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/webhook"
)

func TestOnlyASuccessOrAConfirmedCopyIsAcked(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		err, copyErr error
		outcome      webhook.Outcome
		copies       int
	}{
		{nil, nil, webhook.Done, 0},
		{errFailed, nil, webhook.Retried, 1},
		{webhook.Permanent(errFailed), nil, webhook.Parked, 1},
		{errFailed, errFailed, webhook.Interrupted, 1},
		{webhook.Permanent(errFailed), errFailed, webhook.Interrupted, 1},
	} {
		r := newRig(t, returning(c.err))
		r.copyErr = c.copyErr
		assert.Equal(t, c.outcome, r.deliver(event{id: "1"}).Outcome, "%+v", c)
		assert.Len(t, r.copies, c.copies, "%+v", c)
	}
}
