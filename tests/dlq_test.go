package tests

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/harness"
)

// dlqRun runs a dlq command on a route, and requires that it ends with this status.
func dlqRun(t *testing.T, rig *harness.Rig, status int, command, route string, args ...string) harness.Result {
	t.Helper()
	result := rig.Run(append([]string{"dlq", command, "--route", route}, args...)...)
	require.Equal(t, status, result.Status, result.Stderr)
	return result
}

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func dlqList(t *testing.T, rig *harness.Rig, route string, args ...string) []dlq.Summary {
	t.Helper()
	return decodeLines[dlq.Summary](t, dlqRun(t, rig, 0, "list", route, append(args, "--json")...).Stdout)
}

func dlqIDs(t *testing.T, rig *harness.Rig, route string, args ...string) (ids []string) {
	t.Helper()
	for _, letter := range dlqList(t, rig, route, args...) {
		ids = append(ids, letter.ID)
	}
	return ids
}

// deadLetter returns an event as a worker would have parked it.
func deadLetter(id string, reason webhook.Reason, age time.Duration) amqp.Publishing {
	m := event(id)
	m.Headers = amqp.Table{
		webhook.HeaderID: id, webhook.HeaderRoutingKey: "stripe.invoice.paid", webhook.HeaderReason: string(reason),
		webhook.HeaderAttempts: "1", webhook.HeaderParkedAt: time.Now().Add(-age).Format(time.RFC3339Nano),
	}
	return m
}

// parkNumbered puts n dead letters straight into billing's DLQ, and returns their ids.
func parkNumbered(rig *harness.Rig, n int) (ids []string) {
	rig.Broker.PublishN("", rig.Name("billing.dlq"), n, func(i int) amqp.Publishing {
		m := deadLetter(strconv.Itoa(i), webhook.Poison, 0)
		m.Headers["third"], ids = int32(i%3), append(ids, strconv.Itoa(i))
		return m
	})
	return ids
}

// declareBilling leaves the route on the broker, with no worker.
func declareBilling(t *testing.T, rig *harness.Rig) {
	t.Helper()
	stop(t, rig, withBilling(rig, nil).Start())
}

func lookingChangesNothing(t *testing.T, rig *harness.Rig) {
	declareBilling(t, rig)
	ids := parkNumbered(rig, 300)
	for i := range 25 { // past RabbitMQ 4's default delivery limit, and stopping at many places
		limit := 1 + i*i%300
		require.Equal(t, ids[:limit], dlqIDs(t, rig, "billing", "--limit", strconv.Itoa(limit)))
	}
	assert.Equal(t, 300, rig.Broker.Depth(rig.Name("billing.dlq")))
	assert.Equal(t, ids, dlqIDs(t, rig, "billing"))
}

func purgeKeepsTheRestInOrder(t *testing.T, rig *harness.Rig) {
	declareBilling(t, rig)
	ids := parkNumbered(rig, 12_000) // more than one channel holds

	dlqRun(t, rig, 0, "purge", "billing", "--where", "header:third=0", "--no-export", "--yes")

	require.Equal(t, 8000, rig.Broker.Depth(rig.Name("billing.dlq")), "no ack is lost")
	kept := slices.DeleteFunc(ids, func(id string) bool { n, _ := strconv.Atoi(id); return n%3 == 0 })
	assert.True(t, slices.Equal(kept, dlqIDs(t, rig, "billing")), "the rest are in their order")

	dlqRun(t, rig, 0, "purge", "billing", "--limit", "7990", "--no-export", "--yes") // acked all at once
	assert.Equal(t, kept[7990:], dlqIDs(t, rig, "billing"))
}

func exportAndImportLoseNothing(t *testing.T, rig *harness.Rig) {
	declareBilling(t, rig)
	odd := deadLetter("odd", webhook.Exhausted, time.Hour)
	odd.Body, odd.ContentType, odd.Priority = []byte{0, 0xff, '\n'}, "image/png", 3
	odd.Timestamp = time.Unix(1_700_000_000, 0)
	odd.Headers["typed"] = []any{
		nil, true, int8(-1), int16(2), uint16(3), int32(4), uint32(5), int64(math.MinInt64), float32(0.1), 1e300,
		amqp.Decimal{Scale: 2, Value: 1999}, time.Unix(5, 0), []byte{0xfe}, "base64:", "\xff", amqp.Table{"a": []any{"b"}},
	}
	rig.Broker.Publish("", rig.Name("billing.dlq"), odd)
	rejectOne(t, rig, harness.Event("", `{"no":"id"}`), 2)
	rig.Broker.Publish(rig.Name("unrouted"), "nobody.listens", event("lost"))
	before, file := rig.Run("dlq", "list", "--json").Stdout, filepath.Join(harness.TempDir(t), "out.jsonl")
	require.Len(t, decodeLines[dlq.Summary](t, before), 3)

	require.Zero(t, rig.Run("dlq", "export", "--out", file).Status)
	dlqRun(t, rig, 0, "purge", "billing", "--no-export", "--yes")
	dlqRun(t, rig, 0, "purge", "unrouted", "--no-export", "--yes")
	require.Empty(t, rig.Run("dlq", "list", "--json").Stdout)
	assert.Contains(t, rig.Run("dlq", "import", file).Stdout, "Imported 3 events")
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, rig.RunWithInput(string(content), "dlq", "import", "-").Stdout, "0 events, leaving out 3")

	assert.ElementsMatch(t, strings.Split(before, "\n"), strings.Split(rig.Run("dlq", "list", "--json").Stdout, "\n"))
	back := rig.Parked("billing", 2)
	got := back[slices.IndexFunc(back, func(d amqp.Delivery) bool { return d.MessageId == "odd" })]
	assert.Subset(t, got.Headers, odd.Headers)
	assert.Equal(t, []any{odd.Body, odd.ContentType, odd.Priority, odd.Timestamp},
		[]any{got.Body, got.ContentType, got.Priority, got.Timestamp})
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

// rejectOne makes the broker itself park an event of billing, which must have no worker.
func rejectOne(t *testing.T, rig *harness.Rig, m amqp.Publishing, parkedAfter int) {
	t.Helper()
	rig.Publish("invoice.paid", m)
	rig.Broker.Do(func(ch *amqp.Channel) error {
		deliveries, err := ch.Consume(rig.Name("billing"), "", false, false, false, false, nil)
		if err == nil {
			err = (<-deliveries).Reject(false)
			rig.Broker.WaitDepth(rig.Name("billing.dlq"), parkedAfter)
		}
		return err
	})
}

func TestDLQFiltersAndGroups(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	letter := func(id string, reason webhook.Reason, age time.Duration, key, account, failure string) amqp.Publishing {
		m := deadLetter(id, reason, age)
		m.Body = fmt.Appendf(nil, `{"account":%q}`, account)
		m.Headers[webhook.HeaderRoutingKey], m.Headers["X-Shop"] = key, "shop_"+id
		m.Headers[webhook.HeaderHistory] = fmt.Sprintf(`[{"attempt":1,"error":%q}]`, failure)
		return m
	}
	rig.Broker.Publish("", rig.Name("billing.dlq"),
		letter("a", webhook.Poison, 40*24*time.Hour, "stripe.invoice.paid", "acct_1", "no customer cus_19"),
		letter("b", webhook.Poison, 3*time.Hour, "stripe.invoice.paid", "acct_2", "no customer cus_27"),
		letter("c", webhook.Exhausted, time.Minute, "github.push", "acct_1", "Timed out"))
	rig.Env = harness.Env{"AMQP_URL": rig.Env["AMQP_URL"], "NAMESPACE": rig.Namespace} // a laptop knows no route

	for flag, want := range map[string]string{
		"--id=b": "b", "--reason=Poison": "ab", "--type=invoice.*": "ab", "--type=github.#": "c", "--since=2h": "c",
		"--until=30d": "a", "--error=TIMED": "c", "--error=no customer *": "ab", "--limit=2": "ab",
		"--where=body:account=acct_1": "ac", "--where=header:x-shop=shop_b": "b", "--where=body:account=1": "",
	} {
		assert.Equal(t, want, strings.Join(dlqIDs(t, rig, "billing", flag), ""), flag)
	}
	for flag := range strings.FieldsSeq("--id= --where=body:account= --until=30 --reason=toxic --limit=0 --type=,") {
		dlqRun(t, rig, 2, "purge", "billing", "--yes", "--no-export", flag)
	}
	assert.Regexp(t, `(?m)^2 +billing +poison +stripe.invoice.paid +40d +3h +no customer \*$`,
		dlqRun(t, rig, 0, "stats", "billing").Stdout)
	assert.Regexp(t, `(?m)^2 +acct_1 .*\n1 +acct_2 `,
		dlqRun(t, rig, 0, "stats", "billing", "--by", "body:account").Stdout)
	assert.Contains(t, dlqRun(t, rig, 1, "list", "biling").Stderr, "no queue "+rig.Name("biling.dlq"))
	_, declared := rig.Broker.Queue(rig.Name("biling.dlq"))
	assert.False(t, declared)
}

func TestDLQShowsABodyOnlyOnRequestAndNoControlCharacter(t *testing.T) {
	const controls = "\x1b[2J\r\u009b\u202e\x7f"
	rig := billing(t, nil)
	rig.Downstream.Handle(func(w http.ResponseWriter, _ harness.Call) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, "no"+controls)
	})
	rig.Start()
	m := harness.Event("id"+controls, "private"+controls)
	m.ContentType, m.Headers = "text/plain", amqp.Table{"name" + controls: controls}
	rig.Publish("type"+controls, m)
	rig.Parked("billing", 1)

	for _, args := range [][]string{{"list"}, {"stats"}, {"show", m.MessageId}, {"show", m.MessageId, "--body"}} {
		for _, format := range []string{"--json=false", "--json"} {
			out := dlqRun(t, rig, 0, args[0], "billing", append(args[1:], format)...).Stdout
			assert.Contains(t, out, "downstream answered 400")
			assert.False(t, strings.ContainsAny(out, "\x1b\r\u009b\u202e\x7f"), "%v %s: %q", args, format, out)
			assert.Equal(t, len(args) == 3, strings.Contains(out, "private"), args)
		}
	}
}

func TestDLQPurgeIsGuarded(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	rig.Broker.Publish("", rig.Name("billing.dlq"),
		deadLetter("old", webhook.Poison, 31*24*time.Hour), deadLetter("new", webhook.Poison, 0), event("of unknown age"))
	file := filepath.Join(harness.TempDir(t), "old.jsonl")
	purge := []string{"dlq", "purge", "--route", "billing", "--until", "30d", "--out", file}

	assert.Contains(t, rig.RunWithInput("\n", purge...).Stderr, "not confirmed")
	assert.Contains(t, rig.Run(append(purge, "--dry-run")...).Stderr, "Would purge 1 event")
	dlqRun(t, rig, 1, "purge", "billing", "--yes", "--out", filepath.Join(file, "no such folder"))
	dlqRun(t, rig, 2, "purge", "billing", "--yes", "--out", "-")
	rig.Env["LEGAL_HOLD"] = "true"
	assert.Contains(t, dlqRun(t, rig, 1, "purge", "billing", "--yes", "--no-export").Stderr, "WEBHOOKS_LEGAL_HOLD")
	require.Equal(t, 3, rig.Broker.Depth(rig.Name("billing.dlq")))

	rig.Env["LEGAL_HOLD"], rig.Env["LOG_LEVEL"] = "", "error"
	result := rig.RunWithInput(" Yes\r\n", purge...)
	assert.Regexp(t, `"msg":"audit","action":"purge ended","by":"[^"]+","route":"billing","removed":1,`, result.Stderr)
	assert.Contains(t, dlqRun(t, rig, 1, "purge", "billing", "--yes", "--out", file).Stderr, "exists")
	assert.Equal(t, []string{"new", "of unknown age"}, dlqIDs(t, rig, "billing"))
	assert.Contains(t, rig.Run("dlq", "import", file).Stdout, "Imported 1 event")
}

func TestDLQImportRefusesARedactedOrDamagedExport(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	parkNumbered(rig, 300)
	whole := dlqRun(t, rig, 0, "export", "billing", "--out", "-").Stdout
	redacted := dlqRun(t, rig, 0, "export", "billing", "--out", "-", "--redact", "body:id")
	mistyped := dlqRun(t, rig, 1, "export", "billing", "--out", "-", "--redact", "body:id,header:typo")
	assert.Contains(t, mistyped.Stderr, "no event has header:typo")
	dlqRun(t, rig, 0, "purge", "billing", "--yes", "--no-export")

	edited := strings.Replace(whole, `\"299\"`, `\"999\"`, 1)
	assert.Contains(t, rig.RunWithInput(redacted.Stdout, "dlq", "import", "-", "--no-verify").Stderr, "redacted")
	assert.Contains(t, rig.RunWithInput(edited, "dlq", "import", "-").Stderr, "checksum")
	assert.Zero(t, rig.Broker.Depth(rig.Name("billing.dlq")))
	assert.Contains(t, rig.RunWithInput(edited, "dlq", "import", "-", "--no-verify").Stdout, "Imported 300 events")
}
