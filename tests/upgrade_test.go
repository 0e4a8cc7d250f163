package tests

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// Whatever a release stored keeps working, with no step by the operator. testdata/release1 says how each event got
// into the state that this test finds it in.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	for store, restoreStore := range map[string]func(*testing.T, *harness.Rig, time.Time){
		"embedded": restoreDataDir, "redis": restoreRedis,
	} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			rig := firstReleaseRig(t)
			require.Zero(t, rig.Run("version").Status) // The binary is built now, and not while the waits run.
			due := time.Now().Add(6 * time.Second)
			restoreStore(t, rig, due)
			restoreMessages(t, rig, due)

			worker := rig.Start()

			waitingEventsRun(t, rig, worker, due)
			doneIDsStayDone(t, rig, worker)
			parkedEventsAreReplayed(t, rig)
			worker.Stop()
			requireNoMessagesLeft(t, rig)
			assertEachRanOnce(t, rig)
		})
	}
}

// firstReleaseRig has the release's queues, and the settings that it ran with.
func firstReleaseRig(t *testing.T) *harness.Rig {
	t.Helper()
	rig := harness.NewOn(t, restoreTopology(t))
	rig.Namespace, rig.Env["NAMESPACE"] = "webhooks", ""
	rig.Env["SOURCE_STRIPE_SECRETS"], rig.Env["SOURCE_GITHUB_SECRETS"] = sourceSecret, sourceSecret
	rig.Env["HTTP_CONFIRM_TIMEOUT"] = "1m"
	rig.Route("billing", harness.Env{"MATCH": "stripe.#,github.#,invoice.#", "RETRY": "1s,1s,2s", "PAUSE": "false"})
	rig.Route("orders", harness.Env{"MATCH": "order.#", "RETRY": "none", "ID_FROM": "body:id"})
	rig.Route("reports", harness.Env{"MATCH": "report.#", "RETRY": "none"})
	rig.Route("ledger", harness.Env{
		"MATCH": "entry.#", "RETRY": "1s,1s,1s", "PAUSE": "false", "ORDER_BY": "body:account", "LANES": "2",
	})
	return rig
}

func waitingEventsRun(t *testing.T, rig *harness.Rig, worker *harness.Worker, due time.Time) {
	t.Helper()
	const queued, retrying, ordered, suspects = 3, 3, 12, 1
	worker.WaitMetric(queued+retrying+ordered+suspects, "events_total", `"done"`)
	rig.Broker.WaitDepth(rig.Name("reports.dlq"), 1)

	calls := callsByID(rig)
	assert.Empty(t, calls["killer"], "it had used up its strikes")
	for _, id := range []string{"retry-later", "a-1", "b-1", "c-1", "d-1"} {
		require.NotEmpty(t, calls[id], id)
		assert.False(t, calls[id][0].At.Before(due), "%s ran before its Retry-After had passed", id)
	}
	order := map[string][]string{}
	for _, call := range rig.Downstream.CallsTo("ledger") {
		account, number, _ := strings.Cut(idOf(call), "-")
		order[account] = append(order[account], number)
	}
	inOrder := []string{"1", "2", "3"}
	assert.Equal(t, map[string][]string{"a": inOrder, "b": inOrder, "c": inOrder, "d": inOrder}, order)

	require.NotEmpty(t, calls["queued-large"])
	large := `{"id":"queued-large","type":"invoice.paid","pad":"` + strings.Repeat("x", 17<<20) + `"}`
	assert.True(t, slices.Equal([]byte(large), calls["queued-large"][0].Body), "the compressed body has changed")
}

func doneIDsStayDone(t *testing.T, rig *harness.Rig, worker *harness.Worker) {
	t.Helper()
	// The release's records do not tell an event's type from its body, and a provider's retry may have another body.
	// So an id from the ingress or from ID_FROM stays a duplicate, whatever comes with it.
	for _, h := range []hook{
		{source: "stripe", body: `{"id":"done-stripe","type":"invoice.paid"}`},
		{source: "stripe", body: `{"id":"done-stripe","type":"invoice.paid","pending_webhooks":1}`},
		{source: "stripe", body: `{"id":"done-stripe","type":"invoice.voided"}`},
		{source: "github", id: "72d3162e-cc78-11e3-81ab-4c9367dc0958", body: `{"id":"done-github"}`},
	} {
		h.mustPost(t, worker)
	}
	rig.Publish("order.created", event("done-field"), harness.Event("", `{"id":"done-field","total":2}`))
	rig.Publish("order.refunded", event("done-field"))
	rig.Publish("invoice.paid", event("done-amqp"), event("done/hashed"))
	rig.Publish("entry.added", harness.Event("a-0", `{"id":"a-0","account":"a"}`))
	const leftQueued, sentNow = 1, 10
	worker.WaitMetric(leftQueued+sentNow, "events_total", `"duplicate"`)

	// A producer's own id with another body is a conflict, as it was.
	rig.Publish("invoice.paid", harness.Event("done/hashed", `{"id":"new-conflict"}`))
	worker.WaitMetric(1, "events_total", `"conflict"`)
}

func parkedEventsAreReplayed(t *testing.T, rig *harness.Rig) {
	t.Helper()
	type letter struct {
		ID, Reason, Type string
		Attempts, Status int
	}
	list := func(route string) []letter {
		return decodeLines[letter](t, dlqRun(t, rig, 0, "list", route, "--json").Stdout)
	}
	export, err := filepath.Abs(filepath.Join(firstRelease, "export.jsonl"))
	require.NoError(t, err)

	imported := rig.Run("dlq", "import", export)

	require.Zero(t, imported.Status, imported.Stderr)
	require.ElementsMatch(t, []letter{
		{"parked-poison", "poison", "stripe.invoice.paid", 1, 422},
		{"parked-exhausted", "exhausted", "invoice.paid", 4, 500},
		{"done-amqp", "conflict", "invoice.paid", 0, 0},
		{"done/hashed", "conflict", "invoice.paid", 0, 0},
		{"exported-poison", "poison", "stripe.invoice.paid", 1, 422},
		{"exported-exhausted", "exhausted", "invoice.paid", 4, 500},
	}, list("billing"), "the import adds only those that are not parked still")
	require.Equal(t, []letter{{"killer", "crashed", "report.due", 0, 0}}, list("reports"))
	require.Equal(t, []letter{{"unrouted", "unrouted", "refund.created", 0, 0}}, list("unrouted"))

	rig.Route("refunds", harness.Env{"MATCH": "refund.#", "RETRY": "none"})
	refunds := rig.StartWith(harness.Env{"ROUTES": "refunds", "DATA_DIR": harness.TempDir(t)})
	dlqRun(t, rig, 0, "replay", "unrouted", "--yes")
	dlqRun(t, rig, 0, "replay", "reports", "--yes")
	dlqRun(t, rig, 0, "replay", "billing", "--reason", "poison,exhausted", "--yes")
	dlqRun(t, rig, 0, "replay", "billing", "--reason", "conflict", "--new-id", "--yes")
	refunds.Stop()
}

// requireNoMessagesLeft looks at every queue that the release declared.
func requireNoMessagesLeft(t *testing.T, rig *harness.Rig) {
	t.Helper()
	var definitions struct{ Queues []struct{ Name string } }
	require.NoError(t, json.Unmarshal([]byte(firstReleaseFile(t, "definitions.json")), &definitions))
	for _, declared := range definitions.Queues {
		harness.Eventually(t, declared.Name+" to be idle and empty", func() bool {
			queue, _ := rig.Broker.Queue(declared.Name)
			return queue.Consumers+queue.Messages == 0
		})
	}
}

func assertEachRanOnce(t *testing.T, rig *harness.Rig) {
	t.Helper()
	type run struct{ key, routingKey, attempt string }
	got := map[string][]run{}
	for _, call := range rig.Downstream.Calls() {
		id := idOf(call)
		got[id] = append(got[id], run{call.Key(), call.Header.Get("webhook-event"), call.Header.Get("webhook-attempt")})
	}
	for _, id := range []string{"parked-conflict", "new-conflict"} {
		assert.Len(t, got[id], 1, id)
		delete(got, id) // --new-id chose its key
	}

	want := map[string][]run{
		"queued-stripe":      {{"billing:stripe:queued-stripe", "stripe.invoice.paid", "1"}},
		"queued-large":       {{"billing:stripe:queued-large", "stripe.invoice.paid", "1"}},
		"queued-amqp":        {{"billing::queued-amqp", "invoice.paid", "1"}},
		"retry-second":       {{"billing:stripe:retry-second", "stripe.invoice.paid", "2"}},
		"retry-later":        {{"billing::retry-later", "invoice.paid", "3"}},
		"retry-last":         {{"billing::retry-last", "invoice.paid", "4"}},
		"parked-poison":      {{"billing:stripe:parked-poison", "stripe.invoice.paid", "1"}},
		"parked-exhausted":   {{"billing::parked-exhausted", "invoice.paid", "1"}},
		"exported-poison":    {{"billing:stripe:exported-poison", "stripe.invoice.paid", "1"}},
		"exported-exhausted": {{"billing::exported-exhausted", "invoice.paid", "1"}},
		"suspect":            {{"orders::suspect", "order.created", "1"}},
		"killer":             {{"reports::killer", "report.due", "1"}},
		"unrouted":           {{"refunds::unrouted", "refund.created", "1"}},
	}
	for _, account := range []string{"a", "b", "c", "d"} {
		for id, attempt := range map[string]string{account + "-1": "3", account + "-2": "1", account + "-3": "1"} {
			want[id] = []run{{"ledger::" + id, "entry.added", attempt}}
		}
	}
	assert.Equal(t, want, got)
}
