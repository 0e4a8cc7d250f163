package middleware

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

func TestLogFollowsAnEventByID(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	observe := Observe(Log(slog.New(slog.NewTextHandler(&out, nil))))
	msg, d := event(t.Context(), "evt_1", "private body")

	d.Fate = delivery.Fate{Outcome: webhook.Done}
	assert.NoError(t, through(observe, msg, returning(nil)))
	assert.Empty(t, out.String())

	d.Fate = delivery.Fate{Outcome: webhook.Parked, Reason: webhook.Poison, Err: errFailed, Error: "failed"}
	assert.NoError(t, through(observe, msg, returning(nil)))
	assert.Contains(t, out.String(),
		"level=ERROR msg=parked route=billing id=evt_1 event=a.b attempt=1 reason=poison error=failed\n")
}
