package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/tests/harness"
)

func TestCommandLineExitStatus(t *testing.T) {
	t.Parallel()
	rig := harness.New(t)
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"version", "--json"}, 0, `{"version":`},
		{[]string{"confg"}, 2, `did you mean "config"`},
		{[]string{"config", "--nope"}, 2, "webhooks config --help"},
		{[]string{"config", "--env-file", "missing.env"}, 2, "missing.env"},
		{[]string{"send", "a.b", "missing\x1b.json"}, 2, `missing\x1b.json`},
		{[]string{"send", "a.b", "-H", "no colon"}, 2, "Name:value"},
		{[]string{"topology", "apply", "--exchange", "old"}, 2, "needs --unbind"},
		{[]string{"topology", "migrate", "--route", ""}, 2, "no route is named"},
		{[]string{"send", "a.b"}, 1, "start `webhooks run` first"},
	} {
		result := rig.Run(c.args...)
		assert.Equal(t, c.status, result.Status, c.args)
		assert.Contains(t, result.Stdout+result.Stderr, c.want)
	}
}

func TestHealthCommandTellsAliveFromReady(t *testing.T) {
	rig := billing(t, nil)
	worker := rig.Launch(harness.Env{"AMQP_URL": "amqp://" + harness.FreeAddr(t)})
	worker.WaitLog("waiting for the broker")
	rig.Env["ADMIN_ADDR"] = strings.TrimPrefix(worker.Env["ADMIN_ADDR"], "127.0.0.1")

	assert.Equal(t, harness.Result{Stdout: "ok\n"}, rig.Run("health", "--live"))
	ready := rig.Run("health")
	assert.Equal(t, 1, ready.Status)
	assert.Contains(t, ready.Stderr, "not ready: the broker is unreachable")

	_, page := worker.Admin("/metrics")
	assert.Contains(t, page, `webhooks_broker_connected{connection="publisher"} 0`)
	assert.NotContains(t, page, "webhooks_queue_", "what is not known must not be given as zero")

	worker.Stop()
	assert.Equal(t, 1, rig.Run("health", "--live").Status)
}
