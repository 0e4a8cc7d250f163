package tests

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/harness"
)

func parkNestedCustomer(rig *harness.Rig) {
	m := deadLetter("a", webhook.Poison, 0)
	m.Body = []byte(`{"data":{"object":{"customer":"cus_1"}}}`)
	rig.Broker.Publish("", rig.Name("billing.dlq"), deadLetter("without", webhook.Poison, 0), m)
}

// parkThreeCauses parks events of two types that got a 422, with three kinds of answer, the rarest first.
func parkThreeCauses(rig *harness.Rig) {
	rig.Broker.PublishN("", rig.Name("billing.dlq"), 300, func(i int) amqp.Publishing {
		answer := fmt.Sprintf("no such customer cus_%dZk", i)
		if i < 10 {
			answer = "the currency is not supported"
		} else if i < 100 {
			answer = fmt.Sprintf("%v is over the limit", float64(i)/4)
		}
		m := deadLetter(strconv.Itoa(i), webhook.Poison, 0)
		m.Headers[webhook.HeaderRoutingKey] = []string{"invoice.paid", "invoice.voided"}[i%2]
		m.Headers[webhook.HeaderHistory] = fmt.Sprintf(
			`[{"attempt":1,"status":422,"error":"downstream answered 422","answer":%q}]`, answer)
		return m
	})
}

func TestDLQRefusesAFieldThatNoEventHas(t *testing.T) {
	const wrong, right = "body:customer", "body:data.object.customer"
	rig := billing(t, nil)
	declareBilling(t, rig)
	dlqRun(t, rig, 0, "purge", "billing", "--where", wrong+"=cus_1", "--yes") // an empty DLQ proves no mistake
	parkNestedCustomer(rig)
	file := filepath.Join(harness.TempDir(t), "out.jsonl")

	for _, command := range []string{
		"list --where %s=x", "stats --where %s=x", "stats --by %s", "show a --where %s=x", "replay --yes --where %s=x",
		"purge --yes --no-export --where %s=x", "purge --dry-run --where %s=x", "export --out - --redact %s",
		"export --out " + file + " --where %s=x", "export --out " + file + " --redact %s",
	} {
		args := strings.Fields(fmt.Sprintf(command, wrong))
		result := dlqRun(t, rig, 1, args[0], "billing", args[1:]...)
		assert.Contains(t, result.Stderr, "no event has "+wrong, command)
		assert.NotContains(t, result.Stderr, `"outcome":"complete"`, command)
		assert.Empty(t, result.Stdout, command)
		assert.NoFileExists(t, file)
	}

	dlqRun(t, rig, 0, "stats", "billing", "--by", right, "--limit", "1")
	dlqRun(t, rig, 0, "purge", "billing", "--where", right+"=cus_2", "--yes", "--no-export")
	assert.Contains(t, rig.Run("dlq", "list", "--where", right+"=cus_1").Stdout, "poison", "one route is enough")
}

func TestDLQCausesFollowTheAnswers(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	parkThreeCauses(rig)

	var causes []string
	for _, g := range decodeLines[dlq.Group](t, dlqRun(t, rig, 0, "stats", "billing", "--json").Stdout) {
		causes = append(causes, fmt.Sprint(g.Count, " ", g.Answer))
	}
	assert.Equal(t,
		[]string{"200 no such customer cus_100Zk", "90 2.5 is over the limit", "10 the currency is not supported"}, causes)
}

func TestDLQFindsAnEventByTheIDThatItsSenderShows(t *testing.T) {
	rig := billing(t, nil)
	rig.Downstream.Answer(http.StatusBadRequest)
	providers := []string{"github", "shopify", "twilio", "cloudevents"}
	for _, name := range providers {
		rig.Env["SOURCE_"+strings.ToUpper(name)+"_SECRETS"] = "a-secret-of-some-length"
	}
	rig.Env["SOURCE_TWILIO_PUBLIC_URL"] = "https://example.com/hooks/twilio"
	worker := rig.Start()
	var ids []string
	for _, name := range providers {
		for _, id := range []string{name + "-72d3162e", name + strings.Repeat("x", 300)} {
			sent := rig.RunWithInput("{}",
				"send", "--source", name, "--to", worker.IngressURL, "--type", "push", "--id", id)
			require.Zero(t, sent.Status, sent.Stderr)
			ids = append(ids, id)
		}
	}
	rig.Publish("invoice.paid", event("order#1"))
	rig.Parked("billing", len(ids)+1)

	for _, id := range ids {
		assert.Len(t, dlqIDs(t, rig, "billing", "--id", id), 1, id)
	}
	dlqRun(t, rig, 0, "show", "billing", ids[0])
	assert.Empty(t, dlqIDs(t, rig, "billing", "--id", "1", "--id", "github"), "a part of an id finds nothing")
	redacted := dlqRun(t, rig, 0, "export", "billing", "--out", "-", "--redact", "header:x-github-delivery")
	assert.NotContains(t, redacted.Stdout, ids[0])
	assert.Contains(t, dlqRun(t, rig, 0, "replay", "billing", ids[0], "--no-watch").Stdout, "Replayed 1 of 1")
}
