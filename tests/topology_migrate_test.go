package tests

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/harness"
)

const migratedKeys = 5

// sequenced returns the ith event of a stream that goes round a few order keys.
func sequenced(i int) amqp.Publishing {
	return harness.Event(strconv.Itoa(i), fmt.Sprintf(`{"id":"%d","key":"k%d"}`, i, i%migratedKeys))
}

// keepPublishing continues the stream in bursts until halt, which returns the stream's length. It slows down
// as it goes, so that even the slowest machine finds a gap between two events in the end.
func keepPublishing(t *testing.T, rig *harness.Rig, next, burst int, pause time.Duration) (halt func() int) {
	const most = 20_000
	var producer sync.WaitGroup
	halted := make(chan struct{})
	producer.Go(func() {
		for ; next < most; next += burst {
			select {
			case <-halted:
				return
			case <-time.After(pause):
				pause += pause / 25
			}
			assert.NoError(t, rig.Broker.TryPublishN(rig.Namespace, "invoice.paid", burst, func(i int) amqp.Publishing {
				return sequenced(next + i)
			}))
		}
	})
	halt = sync.OnceValue(func() int {
		close(halted)
		producer.Wait()
		return next
	})
	t.Cleanup(func() { halt() })
	return halt
}

// requireStreamInOrder runs a worker, and requires each of n events once, in its key's order, with its routing key.
func requireStreamInOrder(t *testing.T, rig *harness.Rig, n int) {
	t.Helper()
	rig.Downstream.Answer(http.StatusOK)
	before := len(rig.Downstream.Calls())
	worker := rig.Start()
	rig.Downstream.WaitCalls(before + n)
	finish(t, rig, worker, 0)
	var got, want [migratedKeys][]string
	for i := range n {
		want[i%migratedKeys] = append(want[i%migratedKeys], strconv.Itoa(i))
	}
	for _, call := range rig.Downstream.Calls()[before:] {
		i, _ := strconv.Atoi(idOf(call))
		got[i%migratedKeys] = append(got[i%migratedKeys], idOf(call))
		require.Equal(t, "invoice.paid", call.Header.Get("webhook-event"))
	}
	require.Equal(t, want, got)
	assert.Zero(t, rig.Broker.Depth(rig.Name("unrouted")))
}

// requireNoScaffolding looks for what only a migration declares.
func requireNoScaffolding(t *testing.T, rig *harness.Rig) {
	t.Helper()
	for _, kind := range []string{"queues", "exchanges"} {
		names := callManagement(t, http.MethodGet, kind+"?columns=name&disable_stats=true", "")
		require.NotRegexp(t, rig.Namespace+`[^"]*\.(held|detour|switch|refilling|switching|migrating)"`, string(names))
	}
}

// fillLanes leaves the start of the stream in the lanes, by stopping a worker that has finished none of it.
func fillLanes(t *testing.T, rig *harness.Rig, n int) {
	t.Helper()
	rig.Downstream.Handle(func(_ http.ResponseWriter, c harness.Call) { hold(c, nil) })
	worker := rig.StartWith(harness.Env{"SHUTDOWN_GRACE": "0s"})
	rig.Broker.PublishN(rig.Namespace, "invoice.paid", n, sequenced)
	rig.Downstream.WaitCalls(migratedKeys)
	early := rig.Spawn(harness.Env{"ROUTE_BILLING_LANES": "7"}, "", "topology", "migrate", "--route", "billing")
	require.Equal(t, 1, early.Wait())
	require.Contains(t, early.Stderr(), "has consumers")
	stop(t, rig, worker)
}

func TestMigrateKeepsTheOrderWhileProducersPublish(t *testing.T) {
	t.Parallel()
	for _, lanes := range [][2]string{{"2", "3"}, {"3", "1"}} {
		t.Run(lanes[0]+" lanes to "+lanes[1], func(t *testing.T) {
			rig := billing(t, harness.Env{"ORDER_BY": "body:key", "LANES": lanes[0]})
			fillLanes(t, rig, 200)
			rig.Env["ROUTE_BILLING_LANES"] = lanes[1]
			refused := rig.Launch(nil)
			require.Equal(t, 1, refused.Wait())
			require.Contains(t, refused.Output(), "topology migrate --route billing")
			assert.Regexp(t, "differs +route billing", topology(t, rig, "plan"))

			halt := keepPublishing(t, rig, 200, 1, 100*time.Millisecond)
			topology(t, rig, "migrate", "--route", "billing")

			requireStreamInOrder(t, rig, halt())
			requireNoScaffolding(t, rig)
		})
	}
}

func TestMigrateNeitherLosesNorDoublesUnderLoad(t *testing.T) {
	rig := billing(t, harness.Env{"ORDER_BY": "body:key"})
	topology(t, rig, "apply")
	rig.Env["ROUTE_BILLING_ORDER_BY"] = ""
	halt := keepPublishing(t, rig, 0, 10, 20*time.Millisecond)

	topology(t, rig, "migrate", "--route", "billing")

	n := halt()
	assert.Equal(t, n, rig.Broker.Depth(rig.Name("billing")))
	ids := map[string]bool{}
	for _, d := range rig.Broker.Take(rig.Name("billing"), n) {
		ids[d.MessageId] = true
	}
	assert.Len(t, ids, n)
	assert.Contains(t, topology(t, rig, "migrate", "--route", "billing"), "none of its queues differs")
}

func TestMigrateKeepsBudgetsAndReasons(t *testing.T) {
	rig := billing(t, harness.Env{"RETRY": "100ms,4s,100ms"})
	topology(t, rig, "apply")
	for _, short := range []string{"billing", "billing.retry.4s", "billing.dlq"} {
		rig.Broker.DeleteQueue(rig.Name(short))
		theirQueue(rig, rig.Name(short), amqp.Table{"x-queue-type": "classic"})
	}
	// One comes back from a tier with two attempts spent, and one still waits in a tier with as many.
	bindQueue(rig, rig.Name("billing.dlx"), "work", rig.Name("billing"))
	spent := amqp.Table{webhook.HeaderSpent: "2"}
	rig.Broker.Publish("", rig.Name("billing.retry.100ms"), withHeaders("back", spent))
	rig.Broker.Publish("", rig.Name("billing.retry.4s"), withHeaders("waiting", spent))
	rig.Broker.Publish("", rig.Name("billing.dlq"),
		withHeaders("parked", amqp.Table{webhook.HeaderReason: "poison", "theirs": int64(7)}))
	rig.Broker.WaitDepth(rig.Name("billing"), 1)

	topology(t, rig, "migrate", "--route", "billing")

	rig.Downstream.Answer(http.StatusInternalServerError)
	rig.Start()
	parked := rig.Parked("billing", 3)
	assert.Equal(t, map[string]any{"parked": "poison", "back": "exhausted", "waiting": "exhausted"}, reasons(parked))
	assert.Equal(t, int64(7), parked[0].Headers["theirs"])
	assert.Equal(t, []string{"4", "4"}, attempts(rig.Downstream.Calls()))
	requireNoScaffolding(t, rig)
}

func TestMigrateRebuildsTheUnroutedQueue(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "invoice.*"})
	theirQueue(rig, rig.Name("unrouted"), amqp.Table{"x-queue-type": "classic"})
	rig.Broker.Publish("", rig.Name("unrouted"), event("a"))

	topology(t, rig, "migrate", "--route", "unrouted")

	rig.Start()
	rig.Publish("nobody.listens", event("b"))
	rig.Broker.WaitDepth(rig.Name("unrouted"), 2)
}

func TestMigrateKeepsABindingThatItDoesNotKnow(t *testing.T) {
	rig := billing(t, nil)
	rig.Env["MANAGEMENT_URL"] = testenv.ManagementURL(t)
	theirQueue(rig, rig.Name("billing"), nil)
	bindQueue(rig, "amq.topic", rig.Namespace, rig.Name("billing"))

	topologyRefuses(t, rig, "binding amq.topic", "migrate", "--route", "billing")

	assert.False(t, hasQueue(rig, "billing.dlq"))
}

func TestMigrateStartsOverRatherThanLetAnEventOvertake(t *testing.T) {
	rig := billing(t, nil)
	topology(t, rig, "apply")
	rig.Broker.PublishN(rig.Namespace, "invoice.paid", 100, sequenced)
	rig.Env["ROUTE_BILLING_ORDER_BY"] = "body:key"

	// Each time that the switch is set back to the queue, events come just before and just after.
	n, binds := 100, 0
	publish := func() {
		assert.NoError(t, rig.Broker.TryPublishN(rig.Namespace, "invoice.paid", 10, func(i int) amqp.Publishing {
			return sequenced(n + i)
		}))
		n += 10
	}
	var mu sync.Mutex
	tapped := tapAMQP(t, rig, func(method amqpMethod, forward func()) {
		mu.Lock()
		defer mu.Unlock()
		if method.is(queueBind) && bytes.Contains(method, []byte(".switch")) {
			if binds++; binds == 2 {
				publish()
				forward()
				harness.Eventually(t, "an event to reach the queue directly", func() bool {
					publish()
					return rig.Broker.Depth(rig.Name("billing")) > 100
				})
			}
		}
	})
	migration := rig.Spawn(tapped, "", "topology", "migrate", "--route", "billing")
	require.Zero(t, migration.Wait(), migration.Output())

	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, 3, binds)
	requireStreamInOrder(t, rig, n)
}

func TestMigrateThatFindsNoGapCanBeFinished(t *testing.T) {
	rig := billing(t, nil)
	topology(t, rig, "apply")
	rig.Env["ROUTE_BILLING_ORDER_BY"] = "body:key"
	rig.Broker.PublishN(rig.Namespace, "invoice.paid", 10, sequenced)

	topologyRefuses(t, rig, "--allow-overtaking", "migrate", "--route", "billing", "--patience", "1ns")
	rig.Publish("invoice.paid", sequenced(10))
	assert.Regexp(t, "migrating +route billing", topology(t, rig, "plan"))
	topology(t, rig, "migrate", "--route", "billing", "--patience", "1ns", "--allow-overtaking")

	requireStreamInOrder(t, rig, 11)
}

func TestMigrateSurvivesAKillAfterEveryStep(t *testing.T) {
	rig := billing(t, harness.Env{"ORDER_BY": "body:key", "LANES": "2"})
	fillLanes(t, rig, 150)
	rig.Env["ROUTE_BILLING_LANES"] = "1"
	halt := keepPublishing(t, rig, 150, 1, 250*time.Millisecond)

	// Each run dies just after the first change that no earlier run has made.
	var seen sync.Map
	var source atomic.Value
	kill := make(chan chan struct{})
	tapped := tapAMQP(t, rig, func(method amqpMethod, forward func()) {
		if method.is(basicConsume) {
			source.Store(string(method))
		}
		_, begun := seen.Load("begun")
		if !method.changes() || !begun && !bytes.Contains(method, []byte(".migrating")) {
			return
		}
		seen.Store("begun", true)
		step := string(method)
		if method.is(basicAck, basicCancel) { // once for each queue that events are moved from
			step = fmt.Sprintf("%x %s", []byte(method[:4]), source.Load())
		}
		untouched := strings.Contains(step, ".dlq") || strings.Contains(step, ".retry.")
		if _, old := seen.LoadOrStore(step, true); !old && !untouched {
			forward()
			killed := make(chan struct{})
			kill <- killed
			<-killed
		}
	})
	kills := 0
	for done := false; !done; {
		migration := rig.Spawn(tapped, "", "topology", "migrate", "--route", "billing")
		select {
		case killed := <-kill:
			migration.Kill()
			close(killed)
			if kills++; kills == 20 {
				worker := rig.Launch(nil)
				require.Equal(t, 1, worker.Wait())
				require.Contains(t, worker.Output(), "topology migrate --route billing")
				topologyRefuses(t, rig, "is being migrated", "apply")
			}
		case <-migration.Done():
			require.Zero(t, migration.Wait(), migration.Output())
			done = true
		}
	}

	t.Logf("killed %d times", kills)
	assert.Greater(t, kills, 20)
	requireStreamInOrder(t, rig, halt())
	requireNoScaffolding(t, rig)
}
