package tests

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/harness"
)

// underPolicy runs a test with a policy on the rig's queues. A nil node stands for the shared broker.
func underPolicy(
	node *testenv.Rabbit, definition string, test func(*testing.T, *harness.Rig),
) func(*testing.T, *harness.Rig) {
	return func(t *testing.T, rig *harness.Rig) {
		pattern := "^" + rig.Namespace + "[.](unrouted|.*[.]dlq)$"
		if node != nil {
			_, err := node.Ctl("set_policy", "--apply-to", "queues", rig.Namespace, pattern, definition)
			require.NoError(t, err)
		} else {
			path := "policies/" + escapedVHost(t, rig) + "/" + rig.Namespace
			callManagement(t, http.MethodPut, path,
				fmt.Sprintf(`{"pattern":%q,"apply-to":"queues","definition":%s}`, pattern, definition))
			t.Cleanup(func() { callManagement(t, http.MethodDelete, path, "") })
		}
		test(t, rig)
	}
}

// declareFirstDLQ declares billing's DLQ with the arguments that the first release gave it.
func declareFirstDLQ(rig *harness.Rig) {
	rig.Broker.Do(func(ch *amqp.Channel) error {
		arguments := amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1_000_000_000)}
		_, err := ch.QueueDeclare(rig.Name("billing.dlq"), true, false, false, false, arguments)
		return err
	})
}

func noCommandWearsAnEventOut(t *testing.T, rig *harness.Rig) {
	declareFirstDLQ(rig)
	declareBilling(t, rig)
	parkNumbered(rig, 40)
	rejectOne(t, rig, harness.Event("", `{"no":"id"}`), 41)
	rig.Broker.Publish(rig.Name("unrouted"), "nobody.listens", event("lost"), harness.Event("", "{}"))
	before, file := rig.Run("dlq", "list", "--json").Stdout, filepath.Join(harness.TempDir(t), "all.jsonl")
	require.Zero(t, rig.Run("dlq", "export", "--out", file).Status)

	for _, args := range [][]string{
		{"list", "--limit", "1"}, {"stats"}, {"show", "lost"}, {"export", "--out", "-"},
		{"import", file, "--dry-run"}, {"replay", "7", "--dry-run"},
		{"purge", "--route", "billing", "--id", "absent", "--yes", "--no-export"},
	} {
		result := rig.Run(append([]string{"dlq"}, args...)...)
		require.Zero(t, result.Status, "%v: %s", args, result.Stderr)
	}

	assert.Equal(t, before, rig.Run("dlq", "list", "--json").Stdout, "the same events, order, reasons and times")
	assert.Equal(t, 2, rig.Broker.Depth(rig.Name("unrouted")))
}

func killedReadersWearNoEventOut(t *testing.T, rig *harness.Rig) {
	declareBilling(t, rig)
	ids, work := parkNumbered(rig, 40), rig.Name("billing")

	var found []string
	for range 7 {
		replay := rig.Spawn(nil, "", "dlq", "replay", "--route", "billing", "--yes", "--no-watch", "--rate", "1/h")
		found = append(found, rig.Broker.Take(work, 1)[0].MessageId) // it holds the others now
		replay.Kill()
	}

	assert.Subset(t, append(found, dlqIDs(t, rig, "billing")...), ids)
}

// A full queue that drops its head must not do so for a copy.
func aFullDLQIsRenewed(t *testing.T, rig *harness.Rig) {
	declareFirstDLQ(rig)
	declareBilling(t, rig)
	ids := parkNumbered(rig, 100)

	for range 7 {
		require.Equal(t, ids, dlqIDs(t, rig, "billing"))
	}
}

// A queue that refuses is over its limit when the policy came later, or workers filled it during a read.
func anOverfullDLQIsRenewed(node *testenv.Rabbit) func(*testing.T, *harness.Rig) {
	const policy = `{"delivery-limit":5,"max-length":50,"overflow":"reject-publish"}`
	return func(t *testing.T, rig *harness.Rig) {
		declareBilling(t, rig)
		ids := parkNumbered(rig, 300)
		underPolicy(node, policy, func(t *testing.T, rig *harness.Rig) {
			for range 7 {
				require.Equal(t, ids, dlqIDs(t, rig, "billing"))
			}
		})(t, rig)
	}
}

func TestDLQKeepsItsOrderWhileEventsAreParkedDuringARenewal(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	ids := parkNumbered(rig, 3000)
	dlqIDs(t, rig, "billing")
	dlqIDs(t, rig, "billing")

	list := rig.Spawn(nil, "", "dlq", "list", "--route", "billing", "--limit", "1")
	for len(ids) < 3300 && list.Running() {
		ids = append(ids, strconv.Itoa(len(ids)))
		rig.Broker.Publish("", rig.Name("billing.dlq"), deadLetter(ids[len(ids)-1], webhook.Poison, 0))
	}

	require.Zero(t, list.Wait(), list.Stderr())
	got := dlqIDs(t, rig, "billing")
	assert.True(t, slices.Equal(ids[:3000], got[:3000]), "nothing has overtaken those that were parked before")
	assert.ElementsMatch(t, ids[3000:], got[3000:])
}

func TestMetricsAndStatusTakeNoDeadLetter(t *testing.T) {
	rig := billing(t, nil)
	rig.Env["METRICS_INTERVAL"] = "100ms"
	worker := rig.Start()
	parkNumbered(rig, 3)

	scrapeUntil(t, worker, "a second of counting", func(s scraped) bool {
		return s["dlq_oldest_age_seconds{route=billing}"] > 1
	})
	require.Zero(t, rig.Run("status").Status)

	stop(t, rig, worker)
	for _, parked := range rig.Broker.Take(rig.Name("billing.dlq"), 3) {
		assert.False(t, parked.Redelivered)
	}
}

func TestDLQDropsTheCopyThatAKilledReaderLeft(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	parked, parkedAgain := deadLetter("a", webhook.Poison, time.Minute), deadLetter("a", webhook.Poison, 0)
	rig.Broker.Publish("", rig.Name("billing.dlq"), parked, event("twin"), parked, event("twin"), parkedAgain)

	for range 3 {
		assert.Equal(t, []string{"a", "twin", "twin", "a"}, dlqIDs(t, rig, "billing"))
	}
	assert.Equal(t, 4, rig.Broker.Depth(rig.Name("billing.dlq")))
}

// A reader that took an event and then could not renew it would cost the event a delivery at each try.
func anAlarmStopsAReadBeforeItBegins(t *testing.T, rig *harness.Rig, node *testenv.Rabbit) {
	declareBilling(t, rig)
	parkNumbered(rig, 1)
	raiseMemoryAlarm(t, node)

	assert.Regexp(t, "nothing was read.*alarm", dlqRun(t, rig, 1, "list", "billing").Stderr)

	rig.Env["DLQ_NO_RENEW"] = "true"
	assert.Contains(t, dlqRun(t, rig, 0, "purge", "billing", "--yes", "--no-export").Stdout, "Removed 1 event")
}
