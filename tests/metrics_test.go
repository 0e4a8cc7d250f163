package tests

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// scraped is the worker's own series, named without their prefix and quotes.
type scraped map[string]float64

// scrapeUntil returns the first scrape of which done is true.
func scrapeUntil(t *testing.T, worker *harness.Worker, what string, done func(scraped) bool) (series scraped) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		_, page := worker.Admin("/metrics")
		series = scraped{}
		for line := range strings.Lines(strings.ReplaceAll(page, `"`, "")) {
			if rest, ours := strings.CutPrefix(strings.TrimSpace(line), "webhooks_"); ours {
				name, value, _ := strings.Cut(rest, " ")
				series[name], _ = strconv.ParseFloat(value, 64)
			}
		}
		return done(series)
	})
	return series
}

// scrapeShows waits until every series exists, and has its value.
func scrapeShows(t *testing.T, worker *harness.Worker, want scraped) {
	t.Helper()
	for name, value := range want {
		scrapeUntil(t, worker, name+" to be "+strconv.Itoa(int(value)), func(s scraped) bool {
			got, exists := s[name]
			return exists && got == value
		})
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	rig := billing(t, harness.Env{"MATCH": "invoice.*", "RETRY": "50ms,1h"})
	rig.Env["METRICS_INTERVAL"] = "200ms"
	rig.Downstream.Handle(func(w http.ResponseWriter, call harness.Call) { failWhen(w, idOf(call) == "failing") })
	worker := rig.Start()
	scrapeShows(t, worker, scraped{
		"events_total{outcome=parked,reason=poison,route=billing}": 0, "dlq_oldest_age_seconds{route=billing}": 0,
		"queue_consumers{route=billing}": 1, "route_consuming{route=billing}": 1, "route_paused{route=billing}": 0,
		"broker_connected{connection=consumers}": 1, "broker_blocked": 0, "store_up": 1, "queues_counted": 1,
	})

	rig.Publish("invoice.paid", event("good"), event("good"), event("failing"), harness.Event("poison", "not JSON"))
	rig.Publish("nobody.wants.this", event("lost"))
	scrapeShows(t, worker, scraped{
		"events_total{outcome=done,reason=,route=billing}":         1,
		"events_total{outcome=duplicate,reason=,route=billing}":    1,
		"events_total{outcome=retry,reason=,route=billing}":        2,
		"events_total{outcome=parked,reason=poison,route=billing}": 1,
		"deaths_total{reason=expired,route=billing}":               1,
		"delivery_latency_seconds_bucket{route=billing,le=300}":    1,
		"queue_retrying_events{route=billing,tier=1h}":             1,
		"queue_waiting_events{route=billing}":                      0,
		"queue_parked_events{route=billing}":                       1,
		"queue_parked_events{route=unrouted}":                      1,
		"replays_total{route=billing}":                             0,
	})

	rig.Run("dlq", "replay", "--route", "billing", "--yes") // it fails, since the event is still poison
	scrapeShows(t, worker, scraped{"replays_total{route=billing}": 1})
}

func TestQueueMetricsAreNeverFalse(t *testing.T) {
	const depth, age = "queue_parked_events{route=billing}", "dlq_oldest_age_seconds{route=billing}"
	rig := billing(t, nil)
	rig.Env["METRICS_INTERVAL"] = "100ms"
	worker, dlq := rig.Start(), rig.Name("billing.dlq")

	rig.Broker.Publish("", dlq, event("older"))
	scrapeUntil(t, worker, "the oldest age", func(s scraped) bool { return s[depth] == 1 && s[age] > 1 })
	second := time.Now()
	rig.Broker.Publish("", dlq, event("newer"))
	got := scrapeUntil(t, worker, "both", func(s scraped) bool { return s[depth] == 2 })
	assert.Greater(t, got[age], 1.0)

	// A reader hides what it holds, so the broker calls the DLQ empty.
	rig.Broker.Do(func(ch *amqp.Channel) error {
		held, err := ch.Consume(dlq, "", false, false, false, false, nil)
		require.NoError(t, err)
		both := []amqp.Delivery{<-held, <-held}
		got = scrapeUntil(t, worker, "the depth to be unknown", func(s scraped) bool { return s[depth] != 2 })
		assert.NotContains(t, got, depth)
		assert.NotContains(t, got, age)
		require.NoError(t, both[0].Ack(false))
		return ch.Qos(0, 0, false) // a round trip, so that the ack is in before the channel closes
	})
	got = scrapeUntil(t, worker, "the next oldest", func(s scraped) bool { return s[depth] == 1 && s[age] > 0 })
	assert.Less(t, got[age], time.Since(second).Seconds(), "the age of the event that left must not be reported")
}
