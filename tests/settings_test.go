package tests

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

func TestBadSettingsAreAllNamedAndNoSecretIsShown(t *testing.T) {
	t.Parallel()
	rig := harness.NewOn(t, "amqp://app:alpha#bravo,delta^tango@"+harness.FreeAddr(t)+"/%2Fprod")
	rig.Route("billing", harness.Env{"HEADERS": "Bearer zulu", "RATE": "1/h", "RETRYS": "1s"})

	result := rig.Run("run")

	assert.Equal(t, 2, result.Status)
	for _, want := range []string{
		"WEBHOOKS_AMQP_URL", "percent-encode", "WEBHOOKS_ROUTE_BILLING_HEADERS", "WEBHOOKS_ROUTE_BILLING_RATE",
	} {
		assert.Contains(t, result.Stderr, want)
	}
	assert.Regexp(t, `WEBHOOKS_ROUTE_BILLING_RETRYS.*WEBHOOKS_ROUTE_BILLING_RETRY\b`, result.Stderr)
	for _, secret := range []string{"alpha", "bravo", "delta", "tango", "zulu"} {
		assert.NotContains(t, result.Stdout+result.Stderr, secret)
	}
}

func TestSettingsFilesAreReadAsTheyWereMeant(t *testing.T) {
	rig := billing(t, harness.Env{"URL": "", "MATCH": ""})
	urlFile := tempFile(t, "url", strings.Replace(rig.Downstream.URL, "//", "//app:secret@", 1)+"/billing\r\n")
	envFile := tempFile(t, "env", "\uFEFF"+strings.Join([]string{
		`WEBHOOKS_ROUTE_BILLING_MATCH='invoice.#'`,
		``,
		`# A comment.`,
		`WEBHOOKS_ROUTE_BILLING_HEADERS="X-Token: Bearer a$1B#c:d`,
		`X-List:x, y"`,
		`WEBHOOKS_ROUTE_BILLING_URL_FILE=` + urlFile,
		``,
	}, "\r\n"))
	rig.Start("--env-file", envFile)

	rig.Publish("invoice.paid.late", event("a"))

	call := rig.Downstream.WaitCalls(1)[0]
	assert.Equal(t, "/billing", call.Path)
	assert.Equal(t, "Bearer a$1B#c:d", call.Header.Get("X-Token"))
	assert.Equal(t, "x, y", call.Header.Get("X-List"))
	assert.Equal(t, "Basic "+base64.StdEncoding.EncodeToString([]byte("app:secret")), call.Header.Get("Authorization"))
}

func TestConfigReadsEnvFilesAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	rig := harness.New(t)
	first := tempFile(t, "first.env", "WEBHOOKS_ROUTE_A_RETRY=1s\nWEBHOOKS_ROUTE_A_MATCH=file.#")
	second := tempFile(t, "second.env", "WEBHOOKS_ROUTE_A_RETRY=2s")
	rig.Route("a", harness.Env{"URL": "https://a.test/hunter2?key=hunter2", "HEADERS": "X-Key: hunter2"})

	result := rig.Run("config", "--json", "--env-file", first, "--env-file", second)
	require.Zero(t, result.Status, result.Stderr)
	assert.Contains(t, result.Stdout, `{"name":"WEBHOOKS_ROUTE_A_RETRY","value":"2s","from":"environment"}`)
	assert.Contains(t, result.Stdout, `{"name":"WEBHOOKS_ROUTE_A_MATCH","value":"#","from":"environment"}`)
	assert.Contains(t, result.Stdout, `{"name":"WEBHOOKS_ROUTE_A_TIMEOUT","value":"30s","from":"default"}`)
	assert.Contains(t, result.Stdout, `"https://a.test/***"`)
	assert.NotContains(t, result.Stdout+rig.Run("config").Stdout, "hunter2")
}
