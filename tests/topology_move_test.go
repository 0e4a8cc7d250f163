package tests

import (
	"net/http"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// mixedQueue returns a queue of the team's that holds two invoices and, between them, a refund.
func mixedQueue(rig *harness.Rig) (queue string) {
	queue = rig.Name("Theirs")
	theirQueue(rig, queue, amqp.Table{"x-queue-type": "quorum"})
	bindQueue(rig, "amq.topic", "*."+rig.Namespace, queue)
	rig.Broker.Publish("amq.topic", "invoice."+rig.Namespace, event("invoice 1"))
	rig.Broker.Publish("amq.topic", "refund."+rig.Namespace, event("refund"))
	rig.Broker.Publish("amq.topic", "invoice."+rig.Namespace, event("invoice 2"))
	return queue
}

func TestMigrateFromLeavesWhatIsOutsideMatch(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "refund.*"})
	queue := mixedQueue(rig)
	move := []string{"topology", "migrate", "--route", "billing", "--from", queue}

	for _, answer := range []string{"", "n\n"} {
		refused := rig.RunWithInput(answer, move...)
		assert.Equal(t, 1, refused.Status)
		assert.Contains(t, refused.Stderr, "--yes")
	}
	preview := topology(t, rig, append(move[1:], "--dry-run")...)
	assert.Regexp(t, `selected +queue \S+: 1 of 3 events`, preview)
	assert.Regexp(t, `kept +type "invoice.\S+": 2 events are outside MATCH`, preview)
	assert.False(t, hasQueue(rig, "billing"), "nothing is declared before the answer")
	assert.Equal(t, 3, rig.Broker.Depth(queue))

	moved := rig.RunWithInput("y\r\n", move...)

	require.Zero(t, moved.Status, moved.Stderr)
	topologyRefuses(t, rig, "no event in", append(move[1:], "--yes")...)
	worker := rig.Start()
	assert.Equal(t, "refund", idOf(rig.Downstream.WaitCalls(1)[0]))
	finish(t, rig, worker, 0)
	assert.Len(t, rig.Downstream.Calls(), 1)
	left := rig.Broker.Take(queue, 2)
	assert.Equal(t, []string{"invoice 1", "invoice 2"}, []string{left[0].MessageId, left[1].MessageId})
}

func TestMigrateFromReadsTheKeyThatDeadLetteringReplaced(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "invoice.*"})
	exchange, _ := theirExchange(rig, "topic")
	live, dead := rig.Name("Live"), rig.Name("Dead")
	theirQueue(rig, dead, nil)
	theirQueue(rig, live, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	bindQueue(rig, exchange, "#", live)
	rig.Broker.Publish(exchange, "invoice.paid", event("a"))
	rig.Broker.Publish(exchange, "refund.created", event("b"))
	rig.Broker.WaitDepth(dead, 2)

	topology(t, rig, "migrate", "--route", "billing", "--from", dead, "--parked", "--yes")

	assert.Contains(t, rig.Run("dlq", "list", "--route", "billing").Stdout, "invoice.paid")
	assert.Equal(t, "b", rig.Broker.Take(dead, 1)[0].MessageId)
}

func TestMigrateParksWhatCameThroughAStaleBinding(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "invoice.#"})
	topology(t, rig, "apply")
	rig.Publish("invoice.voided", event("stale"))
	rig.Publish("invoice.paid", event("wanted"))
	withBilling(rig, harness.Env{"MATCH": "invoice.paid", "ORDER_BY": "body:id"})

	topology(t, rig, "migrate", "--route", "billing")

	worker := rig.Start()
	assert.Equal(t, "wanted", idOf(rig.Downstream.WaitCalls(1)[0]))
	finish(t, rig, worker, 1)
	assert.Len(t, rig.Downstream.Calls(), 1)
	assert.Regexp(t, "stale.*unmatched.*invoice.voided", rig.Run("dlq", "list", "--route", "billing").Stdout)
}

// A quorum queue can drop acks whose channel closes at once, and does not after it has answered a cancel.
func TestAMoveFlushesItsAcks(t *testing.T) {
	rig := billing(t, nil)
	topology(t, rig, "apply")
	rig.Broker.PublishN(rig.Namespace, "invoice.paid", 10, numbered)
	rig.Env["ROUTE_BILLING_ORDER_BY"] = "body:id"
	var mu sync.Mutex
	acks, unflushed := 0, false
	tapped := tapAMQP(t, rig, func(method amqpMethod, _ func()) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case method.is(basicAck):
			acks, unflushed = acks+1, true
		case method.is(basicCancel):
			unflushed = false
		case method.is(channelClose):
			assert.False(t, unflushed, "a channel was closed right after its acks")
		}
	})

	migration := rig.Spawn(tapped, "", "topology", "migrate", "--route", "billing")

	require.Zero(t, migration.Wait(), migration.Output())
	mu.Lock()
	defer mu.Unlock()
	assert.NotZero(t, acks)
	assert.Equal(t, 10, rig.Broker.Depth(rig.Name("billing")))
}

func TestAMoveWaitsForRoomRatherThanSpendDeliveries(t *testing.T) {
	const events = 20
	rig := billing(t, nil)
	queue := rig.Name("Theirs")
	theirQueue(rig, queue, amqp.Table{"x-queue-type": "quorum"})
	putPolicy(t, rig, "policies", "once", "Theirs", `{"delivery-limit": 0}`)
	putPolicy(t, rig, "policies", "short", "billing$", `{"max-length": 3}`)
	rig.Broker.PublishN("", queue, events, numbered)
	topology(t, rig, "apply")
	rig.Downstream.Answer(http.StatusOK)
	rig.Broker.PublishN(rig.Namespace, "filler", 4, func(i int) amqp.Publishing { return numbered(events + i) })

	move := rig.Spawn(nil, "", "topology", "migrate", "--route", "billing", "--from", queue, "--yes")

	move.WaitLog("the broker refused a message")
	rig.Start()
	require.Zero(t, move.Wait(), move.Output())
	harness.Eventually(t, "every event", func() bool { return len(callsByID(rig)) == events+4 })
}

func TestPreviewsDropNothingUnderADeliveryLimit(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "refund.*"})
	putPolicy(t, rig, "policies", "limit", "", `{"delivery-limit": 5}`)
	queue := mixedQueue(rig)

	for range 8 {
		assert.Contains(t, topology(t, rig, "migrate", "--route", "billing", "--from", queue, "--dry-run"), "1 of 3 events")
	}

	topology(t, rig, "migrate", "--route", "billing", "--from", queue, "--yes")
	rig.Broker.WaitDepth(rig.Name("billing"), 1)
	rig.Broker.WaitDepth(queue, 2)
}
