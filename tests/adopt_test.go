package tests

import (
	"net/http"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// theirExchange declares an exchange, and a classic queue that gets its invoice.paid events.
func theirExchange(rig *harness.Rig, kind string) (exchange, queue string) {
	exchange, queue = rig.Namespace+"_events", rig.Namespace+"_invoices"
	rig.Broker.Do(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(exchange, kind, true, false, false, false, nil)
	})
	theirQueue(rig, queue, amqp.Table{"x-queue-type": "classic", "x-max-length": int64(10_000)})
	bindQueue(rig, exchange, "invoice.paid", queue)
	return exchange, queue
}

func TestARouteBindsToTheTeamsExchange(t *testing.T) {
	t.Parallel()
	// A fanout exchange ignores the pattern, and gives the route whatever it gets.
	for kind, key := range map[string]string{"topic": "invoice.paid", "direct": "invoice.paid", "fanout": ""} {
		t.Run(kind, func(t *testing.T) {
			rig := billing(t, nil)
			exchange, queue := theirExchange(rig, kind)
			pattern := map[string]string{"topic": "invoice.*", "direct": key, "fanout": "#"}[kind]
			withBilling(rig, harness.Env{"EXCHANGE": exchange, "MATCH": pattern})
			rig.Downstream.Answer(http.StatusInternalServerError)
			rig.Start()

			rig.Broker.Publish(exchange, key, event("a"))

			assert.Equal(t, map[string]any{"a": "exhausted"}, reasons(rig.Parked("billing", 1)))
			assert.Equal(t, []string{"1", "2"}, attempts(rig.Downstream.Calls()))
			assert.Equal(t, key, rig.Downstream.Calls()[1].Header.Get("webhook-event"))
			assert.Equal(t, 1, rig.Broker.Depth(queue), "the old consumer gets the event, and none of our retries")
		})
	}
}

func TestARouteSharesTheTeamsQueue(t *testing.T) {
	const events = 40
	rig := billing(t, nil)
	exchange, queue := theirExchange(rig, "topic")
	withBilling(rig, harness.Env{"QUEUE": queue, "MATCH": ""})
	rig.Downstream.Answer(http.StatusInternalServerError)
	var theirs atomic.Int64
	conn, err := amqp.Dial(rig.Broker.URL)
	require.NoError(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	require.NoError(t, err)
	deliveries, err := ch.Consume(queue, "old", true, false, false, false, nil)
	require.NoError(t, err)
	go func() {
		for range deliveries {
			theirs.Add(1)
		}
	}()
	rig.Start()

	rig.Broker.PublishN(exchange, "invoice.paid", events, numbered)

	harness.Eventually(t, "each event to be theirs or parked", func() bool {
		return int(theirs.Load())+rig.Broker.Depth(rig.Name("billing.dlq")) == events
	})
	ours := callsByID(rig)
	assert.Len(t, ours, events-int(theirs.Load()))
	assert.NotEmpty(t, ours)
	assert.NotZero(t, theirs.Load())
	for _, calls := range ours {
		assert.Equal(t, []string{"1", "2"}, attempts(calls))
		assert.Equal(t, "invoice.paid", calls[1].Header.Get("webhook-event"))
	}
}

func TestRestartsDoNotWearOutTheEventsOfTheTeamsQueue(t *testing.T) {
	const events, limit = 10, 3
	rig := billing(t, nil)
	queue := rig.Namespace + "_invoices"
	theirQueue(rig, queue, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(limit)})
	withBilling(rig, harness.Env{"QUEUE": queue, "MATCH": ""})
	rig.Broker.PublishN("", queue, events, numbered)
	rig.Downstream.Handle(func(_ http.ResponseWriter, call harness.Call) { hold(call, nil) })

	for restart := 1; restart <= limit+1; restart++ {
		worker := rig.StartWith(harness.Env{"SHUTDOWN_GRACE": "0s"})
		rig.Downstream.WaitCalls(restart * events)
		stop(t, rig, worker)
	}

	rig.Broker.WaitDepth(rig.Name("billing"), events)
	assert.Equal(t, queue, rig.Downstream.Calls()[limit*events].Header.Get("webhook-event"))
}

func TestTheTeamsExchangeOrQueueIsNeverDeclared(t *testing.T) {
	rig := billing(t, nil)
	for _, setting := range []string{"EXCHANGE", "QUEUE"} {
		worker := rig.Launch(harness.Env{"ROUTE_BILLING_" + setting: rig.Name("Typo")})
		assert.Equal(t, 1, worker.Wait())
		assert.Contains(t, worker.Output(), rig.Name("Typo"))
	}
	assert.False(t, hasQueue(rig, "Typo"))
}

func TestMigrateMovesTheTeamsQueueIntoARoute(t *testing.T) {
	const events = 700
	rig := billing(t, harness.Env{"MATCH": "invoice.#", "ORDER_BY": "body:key"})
	exchange, queue := theirExchange(rig, "topic")
	rig.Broker.PublishN(exchange, "invoice.paid", events, sequenced)
	topologyRefuses(t, rig, "no queue", "migrate", "--route", "billing", "--from", queue+"_typo")
	topologyRefuses(t, rig, "own queues", "migrate", "--route", "billing", "--from", rig.Name("billing"))

	assert.Contains(t, topology(t, rig, "migrate", "--route", "billing", "--from", queue, "--yes"), "700 events")

	assert.Zero(t, rig.Broker.Depth(queue))
	requireStreamInOrder(t, rig, events)
}
