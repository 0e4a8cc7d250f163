package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

func newEvents() (*Events, *prometheus.Registry) {
	reg := prometheus.NewPedanticRegistry()
	return NewEvents(reg, []webhook.Route{{Name: "billing"}}), reg
}

func TestNoEventAddsASeries(t *testing.T) {
	events, reg := newEvents()
	before := testutil.CollectAndCount(reg)
	for _, f := range append(everyFate(), fate{webhook.Parked, "from a later release"}) {
		events.Observe(nil, delivery.Fate{
			Delivery: &delivery.Delivery{
				Route: "billing", RoutingKey: "\xff", Deaths: []delivery.Death{{Reason: "\xff" + string(f.outcome)}},
			},
			Outcome: f.outcome, Reason: f.reason, Ran: true, Took: time.Second,
		})
	}
	assert.Equal(t, before, testutil.CollectAndCount(reg))
	assert.Positive(t, testutil.ToFloat64(events.routes["billing"].deaths[otherDeath]))

	problems, err := testutil.GatherAndLint(reg)
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestObserveAllocatesNothing(t *testing.T) {
	events, _ := newEvents()
	d := &delivery.Delivery{
		Route: "billing", ReceivedAt: time.Now(), Deaths: []delivery.Death{{Reason: "expired"}},
		History: []delivery.Failure{{}},
	}
	done := delivery.Fate{Delivery: d, Outcome: webhook.Done, Ran: true, Took: time.Millisecond}
	assert.Zero(t, testing.AllocsPerRun(100, func() { events.Observe(nil, done) }))
}

func TestEachArrivalCountsOnce(t *testing.T) {
	// In the history that an event arrives with, P is a failure that parked the event and F is any other.
	for name, c := range map[string]struct {
		history, orderKey string
		outcome           webhook.Outcome
		replays, deaths   int
	}{
		"new":                       {"", "", webhook.Done, 0, 1},
		"parked now":                {"", "", webhook.Parked, 0, 1},
		"replayed":                  {"FP", "", webhook.Done, 1, 1},
		"replayed, a duplicate":     {"P", "", webhook.Duplicate, 1, 1},
		"replayed and parked again": {"P", "", webhook.Parked, 1, 1},
		"replayed and failing":      {"P", "", webhook.Retried, 1, 1},
		"a replay's second attempt": {"PF", "", webhook.Done, 0, 1},
		"replayed, and coming back": {"P", "", webhook.Interrupted, 0, 0},
		"replayed, on to its lane":  {"P", "k", webhook.Sorted, 0, 1},
		"retried in place":          {"P", "k", webhook.Retried, 1, 0},
	} {
		d := &delivery.Delivery{Route: "billing", OrderKey: c.orderKey, Deaths: []delivery.Death{{Reason: "rejected"}}}
		for entry := range strings.SplitSeq(c.history, "") {
			d.History = append(d.History, delivery.Failure{Parked: map[string]webhook.Reason{"P": webhook.Poison}[entry]})
		}
		events, _ := newEvents()
		events.Observe(nil, delivery.Fate{Delivery: d, Outcome: c.outcome})
		assert.Equal(t, c.replays, int(testutil.ToFloat64(events.routes["billing"].replays)), name)
		assert.Equal(t, c.deaths, int(testutil.ToFloat64(events.routes["billing"].deaths["rejected"])), name)
	}
}
