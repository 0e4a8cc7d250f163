package middleware

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/webhook"
)

func TestLogFollowsAnEventByID(t *testing.T) {
	t.Parallel()
	r := newRig(t, returning(nil))
	r.deliver(event{id: "evt_1"})
	assert.Empty(t, r.log.String())

	r = newRig(t, returning(webhook.Permanent(errFailed)))
	r.deliver(event{id: "evt_1", body: "private body"})
	assert.Contains(t, r.log.String(),
		"level=ERROR msg=parked route=r id=evt_1 event=a.b attempt=1 reason=poison error=failed\n")
}
