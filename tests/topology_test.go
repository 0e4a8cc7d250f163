package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

// topology runs a topology command, requires that it succeeds, and returns what it printed.
func topology(t *testing.T, rig *harness.Rig, args ...string) string {
	t.Helper()
	result := rig.Run(append([]string{"topology"}, args...)...)
	require.Zero(t, result.Status, result.Stdout+result.Stderr)
	return result.Stdout
}

// topologyRefuses requires that a topology command fails, with this in its message.
func topologyRefuses(t *testing.T, rig *harness.Rig, why string, args ...string) {
	t.Helper()
	result := rig.Run(append([]string{"topology"}, args...)...)
	require.NotZero(t, result.Status, result.Stdout)
	require.Contains(t, result.Stderr, why)
}

// theirQueue declares a durable queue, as another program would.
func theirQueue(rig *harness.Rig, name string, arguments amqp.Table) {
	rig.Broker.Do(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		return err
	})
}

func bindQueue(rig *harness.Rig, exchange, key, queue string) {
	rig.Broker.Do(func(ch *amqp.Channel) error { return ch.QueueBind(queue, key, exchange, false, nil) })
}

func hasQueue(rig *harness.Rig, short string) bool {
	_, exists := rig.Broker.Queue(rig.Name(short))
	return exists
}

// dropRoute takes a route out of the rig's settings, and leaves it these.
func dropRoute(rig *harness.Rig, name, left string) {
	for key := range rig.Env {
		if strings.HasPrefix(key, "ROUTE_"+strings.ToUpper(name)+"_") {
			delete(rig.Env, key)
		}
	}
	rig.Env["ROUTES"] = left
}

func TestPlanFindsDifferencesAndChangesNothing(t *testing.T) {
	rig := billing(t, nil)
	theirQueue(rig, rig.Name("billing"), amqp.Table{"x-queue-type": "quorum"})

	plan := topology(t, rig, "plan")

	assert.Contains(t, plan, "missing    exchange "+rig.Namespace+"\n")
	assert.Contains(t, plan, "missing    queue "+rig.Name("billing.dlq"))
	assert.Regexp(t, "differs    queue "+rig.Name("billing")+": x-.* is none, .*migrate --route billing", plan)
	assert.Regexp(t, "unchecked .*bindings.*WEBHOOKS_MANAGEMENT_URL", plan)
	assert.Equal(t, plan, topology(t, rig, "plan"), "the first plan changed something")
	assert.Contains(t, topology(t, rig, "plan", "--json"), `{"kind":"missing","object":"exchange `+rig.Namespace+`"}`)
	assert.Equal(t, 1, rig.Run("topology", "plan", "--exit-code").Status)
	topologyRefuses(t, rig, "topology migrate --route billing", "apply")

	rig.Broker.DeleteQueue(rig.Name("billing"))
	topology(t, rig, "apply")
	assert.Contains(t, topology(t, rig, "plan", "--exit-code"), "no difference")
}

func TestPlanListsThroughTheManagementAPI(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "a.#,b.#"})
	rig.Env["MANAGEMENT_URL"] = testenv.ManagementURL(t) + "/#/queues"
	rig.Route("old", nil)
	topology(t, rig, "apply")
	harness.Eventually(t, "a plan with nothing unchecked", func() bool { // older brokers list policies only after a while
		return !strings.Contains(topology(t, rig, "plan", "--exit-code"), "unchecked")
	})

	dropRoute(rig, "old", "billing")
	withBilling(rig, harness.Env{"MATCH": "a.#,c.#", "RETRY": "200ms"})
	theirQueue(rig, rig.Name("eu.billing"), nil)
	bindQueue(rig, "amq.topic", rig.Namespace, rig.Name("billing"))
	plan := topology(t, rig, "plan")

	assert.Regexp(t, `stale +binding .*"b.#"`, plan)
	assert.Regexp(t, `missing +binding .*"c.#"`, plan)
	assert.Regexp(t, `leftover +binding amq.topic`, plan)
	assert.Regexp(t, `leftover +queue \S+\.old\.dlq: .*topology retire old`, plan)
	assert.Regexp(t, `leftover +queue \S+\.retry\.100ms: .*earlier schedule`, plan)
	assert.NotContains(t, plan, "eu.billing", "that is another namespace's")
	assert.NotContains(t, topology(t, rig, "apply"), "amq.topic", "someone may have meant that binding")

	rig.Env["MANAGEMENT_URL"] = strings.Replace(testenv.ManagementURL(t), "@", "-wr0ng@", 1)
	result := rig.Run("topology", "plan")
	assert.Contains(t, result.Stderr, "401")
	assert.NotContains(t, result.Stderr, "wr0ng")
}

func TestNarrowingMatchStopsTheOldEvents(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"listed", "named"} {
		t.Run(how, func(t *testing.T) {
			rig := billing(t, harness.Env{"MATCH": "invoice.#"})
			topology(t, rig, "apply")
			withBilling(rig, harness.Env{"MATCH": "invoice.paid"})
			worker := rig.Start()
			rig.Publish("invoice.voided", event("before"))
			assert.Equal(t, map[string]any{"before": "unmatched"}, reasons(rig.Parked("billing", 1)))

			if how == "listed" {
				rig.Env["MANAGEMENT_URL"] = testenv.ManagementURL(t)
				topology(t, rig, "apply")
			} else {
				topologyRefuses(t, rig, "still needs", "apply", "--route", "billing", "--unbind", "invoice.paid")
				topology(t, rig, "apply", "--route", "billing", "--unbind", "invoice.#")
			}
			rig.Publish("invoice.voided", event("after"))
			rig.Publish("invoice.paid", event("wanted"))

			rig.Broker.WaitDepth(rig.Name("unrouted"), 1)
			assert.Equal(t, "wanted", idOf(rig.Downstream.WaitCalls(1)[0]))
			finish(t, rig, worker, 1)
			assert.Len(t, rig.Downstream.Calls(), 1)
		})
	}
}

func TestChangingAScheduleStrandsNothing(t *testing.T) {
	rig := billing(t, harness.Env{"RETRY": "3s,1h"})
	rig.Downstream.Answer(http.StatusInternalServerError)
	worker := rig.Start()
	rig.Publish("invoice.paid", event("a"))
	rig.Downstream.WaitCalls(1)
	worker.Stop()

	withBilling(rig, harness.Env{"RETRY": "50ms,100ms"})
	worker.Restart()

	assert.Equal(t, map[string]any{"a": "exhausted"}, reasons(rig.Parked("billing", 1)))
	assert.Equal(t, []string{"1", "2", "3"}, attempts(rig.Downstream.Calls()))
}

func TestAVerifyOnlyWorkerRunsOnAnExport(t *testing.T) {
	t.Parallel()
	for _, policies := range []bool{false, true} {
		t.Run(fmt.Sprint("policies=", policies), func(t *testing.T) {
			rig := billing(t, harness.Env{"MATCH": "invoice.*"})
			rig.Route("ordered", harness.Env{"MATCH": "order.*", "ORDER_BY": "body:id", "LANES": "2"})
			rig.Env["DECLARE"], rig.Env["MANAGEMENT_URL"] = "false", testenv.ManagementURL(t)
			rig.Downstream.Handle(func(w http.ResponseWriter, c harness.Call) { failWhen(w, c.Path == "/billing") })
			early := rig.Launch(nil)
			assert.Equal(t, 1, early.Wait())
			assert.Contains(t, early.Output(), "Create it first")
			assert.False(t, hasQueue(rig, "unrouted"))

			definitions := topology(t, rig, "export", fmt.Sprint("--policies=", policies))
			assert.Equal(t, policies, !strings.Contains(definitions, "x-message-ttl"))
			importDefinitions(t, definitions)
			topology(t, rig, "plan", "--exit-code")
			rig.Start()
			rig.Publish("invoice.paid", event("a"))
			rig.Publish("order.placed", event("b"))
			rig.Publish("nobody.listens", event("c"))

			assert.Equal(t, map[string]any{"a": "exhausted"}, reasons(rig.Parked("billing", 1)))
			rig.Downstream.WaitCalls(3)
			assert.Equal(t, []string{"1", "2"}, attempts(rig.Downstream.CallsTo("billing")))
			rig.Broker.WaitDepth(rig.Name("unrouted"), 1)
		})
	}
}

func TestRetireUnbindsAndDeletesOnlyEmptyQueues(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"listed", "named"} {
		t.Run(how, func(t *testing.T) {
			rig := billing(t, harness.Env{"MATCH": "invoice.*"})
			rig.Downstream.Answer(http.StatusBadRequest)
			worker := rig.Start()
			topologyRefuses(t, rig, "still in the settings", "retire", "billing")
			dropRoute(rig, "billing", "none")
			retire := []string{"retire", "billing", "--match", "invoice.*", "--retry", "100ms"}
			if how == "listed" {
				rig.Env["MANAGEMENT_URL"], retire = testenv.ManagementURL(t), retire[:2]
			}
			topologyRefuses(t, rig, "no route biling", "retire", "biling")
			topologyRefuses(t, rig, "has consumers", retire...)
			rig.Publish("invoice.paid", event("parked"))
			rig.Parked("billing", 1)
			stop(t, rig, worker)
			rig.Publish("invoice.paid", event("waiting"))

			topologyRefuses(t, rig, "still has events", retire...)
			rig.Publish("invoice.paid", event("later"))
			rig.Broker.WaitDepth(rig.Name("unrouted"), 1)

			// Renaming: its successor takes the events.
			rig.Route("invoices", harness.Env{"MATCH": "invoice.*", "RETRY": "none"})
			topology(t, rig, "migrate", "--route", "invoices", "--from", rig.Name("billing"), "--yes")
			topology(t, rig, "migrate", "--route", "invoices", "--from", rig.Name("billing.dlq"), "--parked", "-y")
			assert.Equal(t, map[string]any{"parked": "poison"}, reasons(rig.Parked("invoices", 1)))
			assert.Equal(t, "waiting", rig.Broker.Peek(rig.Name("invoices"), 1)[0].MessageId)
			if how == "named" {
				topologyRefuses(t, rig, "--retry", "retire", "billing")
				assert.True(t, hasQueue(rig, "billing"), "an unknown tier still needs the work queue")
			}

			topology(t, rig, retire...)
			rig.Env["MANAGEMENT_URL"] = testenv.ManagementURL(t)
			topology(t, rig, "plan", "--exit-code")
		})
	}
}

func TestChangesWaitForTheReadersLock(t *testing.T) {
	rig := billing(t, nil)
	topology(t, rig, "apply")
	rig.Broker.Do(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(rig.Name("billing.dlq.lock"), false, true, true, false, nil)
		return err
	})

	topologyRefuses(t, rig, "another command is reading", "migrate", "--route", "billing")
	dropRoute(rig, "billing", "none")
	topologyRefuses(t, rig, "another command is reading", "retire", "billing")
	assert.True(t, hasQueue(rig, "billing.dlq"))
}
