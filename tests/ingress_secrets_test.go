package tests

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/tests/harness"
)

func standardSignature(key []byte, id, timestamp, body string) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func TestASecretAsSupabaseIssuesItIsOneKey(t *testing.T) {
	t.Parallel()
	key := []byte("a key of thirty-two bytes, whole")
	issued := "v1,whsec_" + base64.StdEncoding.EncodeToString(key)
	rig := withSources(harness.New(t))
	for _, source := range []string{"STANDARD", "GITLAB", "CLOUDEVENTS"} {
		rig.Env["SOURCE_"+source+"_SECRETS"] = issued
	}
	rig.Route("hooks", harness.Env{"SECRETS": issued})
	worker := rig.Start()
	signedWith := func(source string, key []byte) int {
		now := strconv.FormatInt(time.Now().Unix(), 10)
		status, _ := hook{source: source, body: `{}`, header: http.Header{
			"Webhook-Id": {"1"}, "Webhook-Timestamp": {now}, "Webhook-Signature": {standardSignature(key, "1", now, `{}`)},
		}}.post(t, worker)
		return status
	}

	for _, source := range []string{"standard", "gitlab"} {
		assert.Equal(t, http.StatusUnauthorized, signedWith(source, []byte{0xBF}), "%s: v1, read as base64", source)
		assert.Equal(t, http.StatusOK, signedWith(source, key), source)
	}
	status, _ := hook{source: "cloudevents", header: http.Header{"Authorization": {"Bearer v1"}}}.post(t, worker)
	assert.Equal(t, http.StatusUnauthorized, status)

	sent := rig.Downstream.WaitCalls(2)[0].Header
	assert.Equal(t,
		standardSignature(key, sent.Get("webhook-id"), sent.Get("webhook-timestamp"), `{}`), sent.Get("webhook-signature"))
}

func TestAFragmentOfASecretStopsTheStart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, value string }{
		{"SOURCE_GITHUB_SECRETS", "q7,private-remainder"},
		{"SOURCE_GITHUB_SECRETS", "q7"},
		{"SOURCE_STANDARD_SECRETS", "whsec_q7"},
		{"ROUTE_HOOKS_SECRETS", "q7,privateRemainder"},
		{"ROUTE_HOOKS_SECRETS", "whsec_q7 privateRemainder"},
	} {
		rig := withSources(harness.New(t))
		rig.Env[c.name] = c.value
		result := rig.Run("config")
		assert.Equal(t, 2, result.Status, c)
		assert.Contains(t, result.Stderr, c.name)
		assert.NotContains(t, strings.ToLower(result.Stdout+result.Stderr), "private")
	}
}
