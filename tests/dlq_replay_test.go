package tests

import (
	"io"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/harness"
)

// dlqReplay replays without asking, and returns the counts and what else the command said.
func dlqReplay(t *testing.T, rig *harness.Rig, status int, route string, args ...string) (dlq.Progress, string) {
	t.Helper()
	result := dlqRun(t, rig, status, "replay", route, append(args, "--yes", "--json")...)
	return decodeLines[dlq.Progress](t, result.Stdout)[0], result.Stderr
}

func TestDLQIncident(t *testing.T) {
	const events = 1000
	rig := billing(t, nil)
	rig.Route("audit", nil)
	rig.Downstream.Handle(func(w http.ResponseWriter, call harness.Call) {
		if call.Path == "/billing" {
			w.WriteHeader(http.StatusUnprocessableEntity)
			_, _ = io.WriteString(w, "unknown field: tax_id")
		}
	})
	worker := rig.Start()
	rig.Broker.PublishN(rig.Namespace, "stripe.invoice.paid", events, numbered)
	rig.Broker.WaitDepth(rig.Name("billing.dlq"), events)

	// Find the cause.
	assert.Regexp(t, `(?m)^1000 +billing +poison +stripe.invoice.paid .* answered 422.*unknown field: tax_id$`,
		rig.Run("dlq", "stats").Stdout)
	assert.Contains(t, dlqRun(t, rig, 0, "replay", "billing", "--dry-run").Stderr, "Would replay 1000 events")
	assert.Contains(t, dlqRun(t, rig, 1, "replay", "billing").Stderr, "not confirmed")

	// Replay too soon.
	progress, said := dlqReplay(t, rig, 1, "billing")
	assert.Equal(t, 5, progress.Sent)
	assert.Contains(t, said, "failing again: downstream answered 422")
	rig.Broker.WaitDepth(rig.Name("billing.dlq"), events)
	failed := len(rig.Downstream.CallsTo("billing"))
	assert.Equal(t, events+5, failed)

	// Fix it, and replay.
	rig.Downstream.Answer(http.StatusOK)
	progress, said = dlqReplay(t, rig, 0, "billing")
	assert.Equal(t, dlq.Progress{Route: "billing", Total: events, Sent: events, Done: events}, progress)
	assert.Regexp(t, `"msg":"audit","action":"replay ended","by":"[^"]+","route":"billing","sent":1000,`, said)

	finish(t, rig, worker, 0)
	calls, keys := rig.Downstream.CallsTo("billing")[failed:], map[string]bool{}
	for _, call := range calls {
		keys[call.Key()] = true
		require.Equal(t, "billing::"+idOf(call), call.Key())
		require.Equal(t, "1", call.Header.Get("webhook-attempt"))
		require.Equal(t, "stripe.invoice.paid", call.Header.Get("webhook-event"))
	}
	assert.Len(t, calls, events)
	assert.Len(t, keys, events)
	assert.Len(t, rig.Downstream.CallsTo("audit"), events, "the other route sees no replay")
}

func TestDLQReplayTakesOnlySuccessForSuccess(t *testing.T) {
	rig := billing(t, harness.Env{"RETRY": "1h"})
	worker := rig.Start()
	parkNumbered(rig, 50)

	rig.Downstream.Answer(http.StatusInternalServerError)
	progress, said := dlqReplay(t, rig, 1, "billing")
	assert.Equal(t, 5, progress.Sent, "they wait in a retry tier")
	assert.Contains(t, said, "failing again")

	gate := make(chan struct{})
	rig.Downstream.Handle(func(_ http.ResponseWriter, call harness.Call) { hold(call, gate) })
	progress, said = dlqReplay(t, rig, 1, "billing", "--wait", "300ms")
	assert.Equal(t, dlq.Progress{Route: "billing", Total: 45, Sent: 5}, progress, "the worker holds them, as if paused")
	assert.Contains(t, said, "have not reported")
	close(gate)

	stop(t, rig, worker)
	assert.Contains(t, dlqRun(t, rig, 1, "replay", "billing", "--yes").Stderr, "no worker")
	assert.Equal(t, 40, rig.Broker.Depth(rig.Name("billing.dlq")))
	progress, _ = dlqReplay(t, rig, 0, "billing", "--no-watch")
	assert.Equal(t, 40, progress.Sent)
}

func TestDLQReplayKeepsWatchingAfterTheFirstFew(t *testing.T) {
	rig := billing(t, nil)
	rig.Downstream.Handle(func(w http.ResponseWriter, call harness.Call) {
		if n, _ := strconv.Atoi(idOf(call)); n >= 40 {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	rig.Start()
	parkNumbered(rig, 400)

	progress, _ := dlqReplay(t, rig, 1, "billing")

	assert.Greater(t, progress.Sent, 40)
	assert.Less(t, progress.Sent, 120)
	rig.Broker.WaitDepth(rig.Name("billing.dlq"), 360)
}

func TestDLQReplaySurvivesCtrlCAndKill(t *testing.T) {
	const events = 400
	rig := billing(t, nil)
	worker := rig.Start()
	parkNumbered(rig, events)

	for signal, says := range map[os.Signal]string{os.Interrupt: "interrupted; nothing is lost", os.Kill: ""} {
		before := len(rig.Downstream.Calls())
		replay := rig.Spawn(nil, "", "dlq", "replay", "--route", "billing", "--yes", "--rate", "50/s")
		rig.Downstream.WaitCalls(before + 10)
		replay.Signal(signal)
		assert.NotZero(t, replay.Wait())
		assert.Contains(t, replay.Stderr(), says)
	}
	dlqReplay(t, rig, 0, "billing")

	finish(t, rig, worker, 0)
	assert.Len(t, callsByID(rig), events)
	assert.Len(t, rig.Downstream.Calls(), events)
}

func TestDLQSlowReplayLetsOthersReadAndKeepsTheOrder(t *testing.T) {
	rig := billing(t, harness.Env{"CONCURRENCY": "1"})
	rig.Start()
	ids, began := parkNumbered(rig, 100), time.Now()
	replay := rig.Spawn(nil, "", "dlq", "replay", "--route", "billing", "--yes", "--rate", "2/s")
	rig.Downstream.WaitCalls(1)
	rig.Broker.Publish("", rig.Name("billing.dlq"), deadLetter("late", webhook.Poison, 0))

	listed := dlqIDs(t, rig, "billing")

	require.True(t, replay.Running())
	assert.Equal(t, append(ids, "late")[101-len(listed):], listed, "neither empty nor out of order")
	sent := 101 - len(listed)
	for i, call := range rig.Downstream.WaitCalls(sent + 1) {
		assert.Equal(t, ids[i], idOf(call), "the next pass goes on where the last one ended")
		assert.GreaterOrEqual(t, call.At.Sub(began), time.Duration(i)*time.Second/2, "no faster than the rate")
	}
}

func TestDLQReplayKeepsTheOrderOfAnOrderedRoute(t *testing.T) {
	rig := billing(t, harness.Env{"ORDER_BY": "header:third", "LANES": "2"})
	rig.Start()
	parkNumbered(rig, 300)

	progress, _ := dlqReplay(t, rig, 0, "billing")

	assert.Equal(t, 300, progress.Done, "the way to a lane is no outcome")
	next := []int{0, 1, 2}
	for _, call := range rig.Downstream.Calls() {
		n, _ := strconv.Atoi(idOf(call))
		require.Equal(t, next[n%3], n)
		next[n%3] += 3
	}
}

func TestDLQReplayOfOneEvent(t *testing.T) {
	rig := billing(t, nil)
	declareBilling(t, rig)
	rejectOne(t, rig, harness.Event("", `{"id":"nameless"}`), 1)
	handle := dlqIDs(t, rig, "billing")[0]
	assert.Contains(t, rig.Run("dlq", "show", handle).Stdout, "rejected by a consumer of "+rig.Name("billing"))
	rig.Downstream.Answer(http.StatusBadRequest)
	rig.Start()

	assert.Contains(t, rig.Run("dlq", "replay", handle).Stdout, "1 failed again", "no route and no question are needed")

	assert.Equal(t, "invoice.paid", rig.Downstream.WaitCalls(1)[0].Header.Get("webhook-event"))
	assert.Regexp(t, `(?s)Parked as rejected.*Replayed.*Attempt 1 failed: downstream answered 400.*Parked as poison`,
		rig.Run("dlq", "show", dlqIDs(t, rig, "billing")[0]).Stdout)
	assert.Equal(t, 1, rig.Run("dlq", "replay", handle).Status, "it is no longer there")

	for _, queue := range []string{"billing.dlq", "unrouted.dlq"} {
		rig.Broker.Publish("", rig.Name(queue), deadLetter("twin", webhook.Poison, 0))
	}
	assert.Contains(t, rig.Run("dlq", "replay", "twin").Stderr, "billing and unrouted: choose with --route")
}

func TestDLQReplayOfConflictsAndUnmatchedEvents(t *testing.T) {
	rig := billing(t, nil)
	rig.Start()
	rig.Publish("invoice.paid", harness.Event("a", `{"id":"first"}`))
	rig.Downstream.WaitCalls(1)
	rig.Publish("invoice.paid", harness.Event("a", `{"id":"second"}`))
	rig.Parked("billing", 1)
	rig.Broker.Publish("", rig.Name("billing.dlq"), deadLetter("stale", webhook.Unmatched, 0))

	progress, said := dlqReplay(t, rig, 1, "billing")
	assert.Equal(t, 1, progress.Failed)
	assert.Contains(t, said, "Leaving 1 event")
	dlqReplay(t, rig, 0, "billing", "--new-id")
	assert.Equal(t, []string{"stale"}, dlqIDs(t, rig, "billing"))
	dlqReplay(t, rig, 0, "billing", "--reason", "unmatched")

	calls := rig.Downstream.Calls()
	require.Len(t, calls, 3)
	assert.Equal(t, "second", idOf(calls[1]))
	assert.NotEqual(t, calls[0].Key(), calls[1].Key())
}

func TestDLQReplayOfUnroutedEvents(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "invoice.#"})
	worker := rig.Start()
	expiring := event("expired")
	expiring.Expiration = "1"
	rig.Publish("refund.created", expiring)
	rig.Broker.WaitDepth(rig.Name("unrouted.dlq"), 1)
	rig.Publish("refund.created", event("waiting"))
	rig.Publish("nobody.listens", event("stray"))
	listed := dlqList(t, rig, "unrouted")
	require.Len(t, listed, 3)
	assert.Equal(t, []any{dlq.Expired, "refund.created", dlq.Unrouted},
		[]any{listed[0].Reason, listed[0].Type, listed[1].Reason})

	withBilling(rig, harness.Env{"MATCH": "invoice.#,refund.#"})
	worker.Restart()
	progress, said := dlqReplay(t, rig, 1, "unrouted")

	assert.Equal(t, []int{3, 2, 1}, []int{progress.Sent, progress.Done, progress.Failed})
	assert.Contains(t, said, "no route matches nobody.listens")
	assert.Equal(t, []string{"stray"}, dlqIDs(t, rig, "unrouted"))
}
