package metrics

import (
	"errors"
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
		events.Observe(&delivery.Delivery{
			Route: "billing", RoutingKey: "\xff", Deaths: []delivery.Death{{Reason: "\xff" + string(f.outcome)}},
			Fate: delivery.Fate{Outcome: f.outcome, Reason: f.reason, Took: time.Second},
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
		History: []delivery.Failure{{}}, Fate: delivery.Fate{Outcome: webhook.Done, Took: time.Millisecond},
	}
	assert.Zero(t, testing.AllocsPerRun(100, func() { events.Observe(d) }))
}

func TestEachArrivalCountsOnce(t *testing.T) {
	// In a history, P is a failure that parked the event and F is any other.
	for name, c := range map[string]struct {
		history, orderKey string
		outcome           webhook.Outcome
		replays, deaths   int
	}{
		"new":                       {"", "", webhook.Done, 0, 1},
		"parked now":                {"P", "", webhook.Parked, 0, 1},
		"replayed":                  {"FP", "", webhook.Done, 1, 1},
		"replayed, a duplicate":     {"P", "", webhook.Duplicate, 1, 1},
		"replayed and parked again": {"PP", "", webhook.Parked, 1, 1},
		"replayed and failing":      {"PF", "", webhook.Retried, 1, 1},
		"a replay's second attempt": {"PF", "", webhook.Done, 0, 1},
		"replayed, and coming back": {"P", "", webhook.Interrupted, 0, 0},
		"replayed, on to its lane":  {"P", "k", webhook.Sorted, 0, 1},
		"retried in place":          {"PF", "k", webhook.Retried, 1, 0},
	} {
		d := &delivery.Delivery{Route: "billing", OrderKey: c.orderKey, Deaths: []delivery.Death{{Reason: "rejected"}}}
		if d.Fate.Outcome = c.outcome; c.outcome == webhook.Retried || c.outcome == webhook.Parked {
			d.Fate.Err = errors.New("failed")
		}
		for entry := range strings.SplitSeq(c.history, "") {
			d.History = append(d.History, delivery.Failure{Parked: map[string]webhook.Reason{"P": webhook.Poison}[entry]})
		}
		events, _ := newEvents()
		events.Observe(d)
		assert.Equal(t, c.replays, int(testutil.ToFloat64(events.routes["billing"].replays)), name)
		assert.Equal(t, c.deaths, int(testutil.ToFloat64(events.routes["billing"].deaths["rejected"])), name)
	}
}
