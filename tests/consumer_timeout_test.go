package tests

import (
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

// At its consumer timeout, RabbitMQ 4.3 takes back only the events that have expired and wakes the standby, which would
// run a key out of order. The broker here keeps its 30 minutes, so whatever comes back was handed back by the worker.
func TestALaneIsHandedBackWholeBeforeTheConsumerTimeout(t *testing.T) {
	t.Parallel()
	const timeout, wait = 6 * time.Second, 13 * time.Second
	rig := harness.New(t)
	rig.Env["STORE_URL"], rig.Env["AMQP_CONSUMER_TIMEOUT"] = testenv.RedisURL(t), timeout.String()
	rig.Route("r", harness.Env{"ORDER_BY": "body:key", "RETRY": wait.String()})
	order := newSequence()
	rig.Downstream.Handle(func(w http.ResponseWriter, c harness.Call) {
		fails := keyedOf(c).N == 0 && c.Nth == 1
		order.see(keyedOf(c), !fails)
		failWhen(w, fails)
	})
	rig.Start()

	// At first the test is the only standby, to see what the worker hands back and when. Then a replica takes its place.
	rig.Broker.Do(func(ch *amqp.Channel) error {
		standby, err := ch.Consume(rig.Name("r"), "", false, false, false, false, nil)
		require.NoError(t, err)
		rig.Publish("e", keyedEvent("k", 0), keyedEvent("k", 1))
		firstCall := rig.Downstream.WaitCalls(1)[0]
		rig.Publish("e", keyedEvent("k", 2))

		deadline := time.After(time.Until(firstCall.At.Add(timeout)))
		for _, id := range []string{"k-0", "k-1", "k-2"} {
			select {
			case d := <-standby:
				require.Equal(t, id, d.MessageId)
			case <-deadline:
				require.FailNow(t, "the worker still holds "+id+" at the consumer timeout")
			}
		}
		rig.Start()
		return nil
	})
	rig.Publish("e", keyedEvent("k", 3))

	order.wait(t, 4)
	calls := rig.Downstream.Calls()
	assert.Equal(t, []string{"1", "2", "1", "1", "1"}, attempts(calls))
	assert.GreaterOrEqual(t, calls[1].At.Sub(calls[0].At), wait)
	assert.Zero(t, rig.Broker.Depth(rig.Name("r.dlq")))
}
