package tests

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/harness"
)

// billing returns a rig on the shared broker with one route, billing, and lets the test run beside the others.
func billing(t *testing.T, settings harness.Env) *harness.Rig {
	t.Helper()
	t.Parallel()
	return withBilling(harness.New(t), settings)
}

// withBilling adds the route billing. Unless told otherwise it makes two attempts, and never pauses.
func withBilling(rig *harness.Rig, settings harness.Env) *harness.Rig {
	all := harness.Env{"RETRY": "100ms", "PAUSE": "false"}
	maps.Copy(all, settings)
	rig.Route("billing", all)
	return rig
}

// event returns a message whose body holds its id, so that [idOf] can tell calls apart.
func event(id string) amqp.Publishing { return harness.Event(id, `{"id":`+strconv.Quote(id)+`}`) }

func numbered(i int) amqp.Publishing { return event(strconv.Itoa(i)) }

func idOf(call harness.Call) string {
	var body struct{ ID string }
	_ = json.Unmarshal(call.Body, &body)
	return body.ID
}

func callsByID(rig *harness.Rig) map[string][]harness.Call {
	calls := map[string][]harness.Call{}
	for _, call := range rig.Downstream.Calls() {
		calls[idOf(call)] = append(calls[idOf(call)], call)
	}
	return calls
}

// attempts returns each call's webhook-attempt.
func attempts(calls []harness.Call) (numbers []string) {
	for _, call := range calls {
		numbers = append(numbers, call.Header.Get("webhook-attempt"))
	}
	return numbers
}

// reasons returns why each event was parked, by its message_id.
func reasons(parked []amqp.Delivery) map[string]any {
	byID := map[string]any{}
	for _, d := range parked {
		byID[d.MessageId] = d.Headers[webhook.HeaderReason]
	}
	return byID
}

func history(t *testing.T, parked amqp.Delivery) (failures []delivery.Failure) {
	t.Helper()
	text, _ := parked.Headers[webhook.HeaderHistory].(string)
	require.NoError(t, json.Unmarshal([]byte(text), &failures))
	return failures
}

func tempFile(t *testing.T, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// hold keeps a call open until the gate is closed or the caller has gone. It reports whether the caller stayed.
func hold(call harness.Call, gate <-chan struct{}) bool {
	select {
	case <-gate:
		return true
	case <-call.Gone:
		return false
	}
}

func failWhen(w http.ResponseWriter, fail bool) {
	if fail {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// finish lets the worker empty billing's work queue and tiers, stops it, and requires the given number of parked
// events. No call can come after it, so counts are final.
func finish(t *testing.T, rig *harness.Rig, worker *harness.Worker, parked int) {
	t.Helper()
	empty := func() bool {
		waiting := 0
		for tier := range strings.SplitSeq(rig.Env["ROUTE_BILLING_RETRY"], ",") {
			queue, _ := rig.Broker.Queue(rig.Name("billing.retry." + tier))
			waiting += queue.Messages
		}
		return waiting+rig.Broker.Depth(rig.Name("billing")) == 0
	}
	// A queue's depth leaves out what a consumer holds, so only a stopped worker shows that all was acked.
	for restarts := 0; ; restarts++ {
		harness.Eventually(t, "the queues to empty", empty)
		stop(t, rig, worker)
		if empty() {
			break
		}
		require.Less(t, restarts, 5, "some event is never acked")
		worker.Restart()
	}
	require.Equal(t, parked, rig.Broker.Depth(rig.Name("billing.dlq")), "parked events")
}

// stop ends the worker, and waits until the broker has taken back what it held.
func stop(t *testing.T, rig *harness.Rig, worker *harness.Worker) {
	t.Helper()
	worker.Stop()
	harness.Eventually(t, "the consumer to go", func() bool {
		queue, _ := rig.Broker.Queue(rig.Name("billing"))
		return queue.Consumers == 0
	})
}
