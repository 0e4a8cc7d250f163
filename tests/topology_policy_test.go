package tests

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

// putPolicy applies a definition, until the test ends, to the namespace's queues whose short names match the pattern.
// The kind is "policies" or "operator-policies". It returns the policy's name.
func putPolicy(t *testing.T, rig *harness.Rig, kind, name, pattern, definition string) string {
	t.Helper()
	path := kind + "/" + escapedVHost(t, rig) + "/" + rig.Name(name)
	callManagement(t, http.MethodPut, path, fmt.Sprintf(`{"pattern": %q, "apply-to": "queues", "priority": 20,
		"definition": %s}`, "^"+regexp.QuoteMeta(rig.Name(""))+pattern, definition))
	t.Cleanup(func() { callManagement(t, http.MethodDelete, path, "") })
	return rig.Name(name)
}

// declareEarlierDLQ declares a DLQ as the first release did.
func declareEarlierDLQ(broker *harness.Broker, name string) {
	broker.Do(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false,
			amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1_000_000_000)})
		return err
	})
}

// planShows waits for the plan to match the pattern, since older brokers list a new policy only after some seconds.
func planShows(t *testing.T, rig *harness.Rig, pattern string) (plan string) {
	t.Helper()
	harness.Eventually(t, "a plan that matches "+pattern, func() bool {
		plan = topology(t, rig, "plan")
		return regexp.MustCompile(pattern).MatchString(plan)
	})
	return plan
}

func TestAFullDLQRefusesAndDropsNothing(t *testing.T) {
	const events = 6
	rig := billing(t, nil)
	putPolicy(t, rig, "policies", "short", `billing\.dlq$`, `{"max-length": 3}`)
	rig.Downstream.Answer(http.StatusBadRequest)
	worker := rig.Start()

	// A quorum queue refuses only once it has told the publisher that it is full, so the events come one at a time.
	for i := range events {
		rig.Publish("invoice.paid", numbered(i))
		harness.Eventually(t, "the event to be parked or refused", func() bool {
			return len(worker.Logs(`"parked"`))+len(worker.Logs("the broker refused a message")) > i
		})
	}

	refusal := worker.Logs("the broker refused a message")
	require.NotEmpty(t, refusal)
	assert.Equal(t, "poison", refusal[0]["key"])
	assert.Contains(t, refusal[0]["error"], "a queue is full")
	assert.NotEmpty(t, refusal[0]["id"])
	assert.Len(t, reasons(rig.Broker.Take(rig.Name("billing.dlq"), events)), events)
	assert.Len(t, rig.Downstream.Calls(), events)
}

func earlierDLQWorksAndMigrates(t *testing.T, rig *harness.Rig) {
	withBilling(rig, nil)
	declareEarlierDLQ(rig.Broker, rig.Name("billing.dlq"))
	declareEarlierDLQ(rig.Broker, rig.Name("unrouted.dlq"))
	rig.Downstream.Answer(http.StatusBadRequest)
	worker := rig.Start()
	rig.Broker.DeleteQueue(rig.Name("billing")) // so that everything is declared again
	harness.Eventually(t, "a new consumer", func() bool { return len(worker.Logs(`"consuming"`)) == 2 })
	rig.Publish("invoice.paid", event("a"))
	rig.Parked("billing", 1)
	stop(t, rig, worker)
	assert.Empty(t, worker.Logs("cannot declare"))
	topology(t, rig, "apply")
	rig.StartWith(harness.Env{"DECLARE": "false"}).Stop()

	plan := topology(t, rig, "plan", "--exit-code")
	for _, route := range []string{"billing", "unrouted"} {
		assert.Regexp(t, "outdated +queue "+rig.Name(route)+".dlq: .*topology migrate --route "+route, plan)
		assert.Contains(t, topology(t, rig, "migrate", "--route", route), "rebuilt    queue "+rig.Name(route+".dlq"))
	}

	assert.NotContains(t, topology(t, rig, "plan", "--exit-code"), "outdated")
	assert.Equal(t, map[string]any{"a": "poison"}, reasons(rig.Parked("billing", 1)))
}

func TestPlanNamesPoliciesThatCanDropEvents(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ kind, queue, definition, want string }{
		"a limit on an earlier DLQ": {"policies", "unrouted.dlq", `{"max-length": 3}`, "max-length to 3"},
		"an operator's limit":       {"operator-policies", "unrouted.dlq", `{"max-length-bytes": 1000000}`, "1000000"},
		"drop-head":                 {"policies", "billing.dlq", `{"max-length": 3, "overflow": "drop-head"}`, "max-length"},
		"a TTL":                     {"policies", "billing.dlq", `{"message-ttl": 60000}`, "message-ttl"},
		"a low delivery limit":      {"policies", "billing.dlq", `{"delivery-limit": 2}`, "delivery-limit to 2"},
		"an expiry":                 {"operator-policies", "billing.retry.100ms", `{"expires": 600000}`, "expires"},
		"dead-lettering once":       {"policies", "billing", `{"overflow": "drop-head"}`, `overflow to "drop-head"`},
	} {
		t.Run(name, func(t *testing.T) {
			rig := billing(t, nil)
			rig.Env["MANAGEMENT_URL"] = testenv.ManagementURL(t)
			declareEarlierDLQ(rig.Broker, rig.Name("unrouted.dlq"))
			policy := putPolicy(t, rig, c.kind, "theirs", regexp.QuoteMeta(c.queue)+"$", c.definition)
			topology(t, rig, "apply")

			plan := planShows(t, rig, "unsafe +queue "+rig.Name(c.queue)+": .*policy "+policy+" sets .*"+c.want)

			assert.Equal(t, c.kind == "operator-policies", strings.Contains(plan, "operator policy"))
			assert.Equal(t, 1, rig.Run("topology", "plan", "--exit-code").Status)
		})
	}
}

func TestPlanAcceptsPoliciesThatDropNothing(t *testing.T) {
	rig := billing(t, nil)
	rig.Env["MANAGEMENT_URL"] = testenv.ManagementURL(t)
	putPolicy(t, rig, "policies", "hosted", "", `{"max-length": 1000, "delivery-limit": 20}`)
	topology(t, rig, "apply")

	planShows(t, rig, "caution +queue "+rig.Name("billing.dlq")+": .*delivery-limit to 20")

	assert.NotContains(t, topology(t, rig, "plan", "--exit-code"), "unsafe")
}

func TestPlanNamesAPolicyThatOutranksAnExportedOne(t *testing.T) {
	rig := billing(t, nil)
	rig.Env["DECLARE"], rig.Env["MANAGEMENT_URL"] = "false", testenv.ManagementURL(t)
	policy := putPolicy(t, rig, "policies", "theirs", `billing\.retry`, `{"overflow": "reject-publish"}`)
	importDefinitions(t, topology(t, rig, "export", "--policies"))

	planShows(t, rig, `unsafe +queue \S+retry.100ms: neither .* policy `+policy+" sets dead-letter-exchange.*message-ttl")
}
