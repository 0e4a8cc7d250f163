package metrics

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/ops/status"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

const (
	// countTimeout is how long the broker has to count every queue.
	countTimeout = 10 * time.Second
	// countsPerLook makes looking for the oldest dead letter rarer than counting, since it has to read the DLQ.
	countsPerLook = 4
	// lookTimeout bounds the time for which a look keeps people from the DLQ.
	lookTimeout = time.Minute
)

var (
	descCounted  = prometheus.NewDesc("webhooks_queues_counted", "Whether the last count of queues succeeded.", nil, nil)
	descWaiting  = routeDesc("webhooks_queue_waiting_events", "Events that no worker has taken yet.")
	descRetrying = routeDesc("webhooks_queue_retrying_events", "Events that wait in a retry tier.", "tier")
	descParked   = routeDesc("webhooks_queue_parked_events", "Events in the DLQ. Absent while someone reads it.")
	descConsumer = routeDesc("webhooks_queue_consumers", "Consumers of the work queue, in all replicas.")
	descOldest   = routeDesc("webhooks_dlq_oldest_age_seconds", "How long ago the oldest dead letter was parked.")
)

func routeDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"route"}, labels...), nil)
}

// Settings says how often the broker is asked.
type Settings struct {
	Interval time.Duration `env:"METRICS_INTERVAL" envDefault:"15s" doc:"How often the queues are counted for /metrics, or 0 for never."`
}

// Problems returns what is wrong with the settings.
func (s Settings) Problems() map[string]error {
	if s.Interval != 0 && s.Interval < 100*time.Millisecond {
		return map[string]error{"METRICS_INTERVAL": errors.New("must be 100ms or more, or 0 for never")}
	}
	return nil
}

// Queues exports what waits in the broker. It asks in the background, so a scrape never waits for the broker, and it
// leaves out what it does not know: a gap in a graph is honest, where a zero or an old value would end an alert.
type Queues struct {
	interval time.Duration
	broker   *dlq.Client
	routes   []webhook.Route

	mu       sync.Mutex
	counts   []status.Route // nil after a failure
	backlogs map[string]dlq.Backlog
}

// NewQueues returns a collector that takes over the client's connection, and has nothing to say until Watch runs.
func NewQueues(s Settings, broker *dlq.Client, routes []webhook.Route) *Queues {
	return &Queues{interval: s.Interval, broker: broker, routes: routes, backlogs: map[string]dlq.Backlog{}}
}

// Watch asks the broker until ctx ends.
func (q *Queues) Watch(ctx context.Context) {
	defer q.broker.Conn.Close()
	if q.interval == 0 {
		return
	}
	var looking sync.WaitGroup
	defer looking.Wait()
	looking.Go(func() {
		for wait.For(ctx, countsPerLook*q.interval) == nil {
			q.look(ctx)
		}
	})
	for failing := false; ctx.Err() == nil; _ = wait.For(ctx, q.interval) {
		err := q.count(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			q.broker.Log.Warn("cannot count the queues for /metrics", "error", err)
		}
		failing = err != nil
	}
}

func (q *Queues) count(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	counts, err := status.Read(ctx, q.broker.Conn, q.broker.Broker.Namespace, q.routes)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.counts = counts
	for _, route := range counts {
		// The oldest may be among those that left.
		if n, known := q.deadLetters(route); known && n < q.backlogs[route.Name].Count {
			delete(q.backlogs, route.Name)
		}
	}
	return err
}

// look finds the oldest dead letter of each route that has any.
func (q *Queues) look(ctx context.Context) {
	q.mu.Lock()
	counts := q.counts
	q.mu.Unlock()

	for _, route := range counts {
		if n, _ := q.deadLetters(route); n > 0 {
			q.lookAt(ctx, route.Name)
		}
	}
}

func (q *Queues) lookAt(ctx context.Context, route string) {
	q.mu.Lock()
	last := q.backlogs[route]
	q.mu.Unlock()

	bounded, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	backlog, err := q.broker.Poll(bounded, route, last)
	if err != nil {
		backlog = dlq.Backlog{}
		if !errors.Is(err, dlq.ErrBusy) && ctx.Err() == nil {
			q.broker.Log.Warn("cannot find the oldest dead letter for /metrics", "route", route, "error", err)
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlogs[route] = backlog
}

// deadLetters counts the route's DLQ. Unrouted events have no worker, so all of them are dead letters.
func (q *Queues) deadLetters(route status.Route) (n int, known bool) {
	switch {
	case route.Parked == nil, slices.Contains(route.Missing, q.broker.Broker.Names(route.Name).DLQ()):
		return 0, false
	case route.Name == webhook.Unrouted:
		return *route.Parked + route.Waiting, route.Consumers == 0 && len(route.Missing) == 0
	}
	return *route.Parked, true
}

// Describe implements [prometheus.Collector].
func (*Queues) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{descCounted, descWaiting, descRetrying, descParked, descConsumer, descOldest} {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (q *Queues) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.interval > 0 {
		gauge(descCounted, float64(min(len(q.counts), 1)))
	}

	for _, route := range q.counts {
		if n, known := q.deadLetters(route); known {
			gauge(descParked, float64(n), route.Name)
			if oldest := q.backlogs[route.Name].Oldest; n == 0 {
				gauge(descOldest, 0, route.Name)
			} else if !oldest.IsZero() {
				gauge(descOldest, max(time.Since(oldest), 0).Seconds(), route.Name)
			}
		}
		if route.Name == webhook.Unrouted || len(route.Missing) > 0 { // a missing queue was counted as empty
			continue
		}
		gauge(descWaiting, float64(route.Waiting), route.Name)
		gauge(descConsumer, float64(route.Consumers), route.Name)
		for _, tier := range route.Retrying {
			gauge(descRetrying, float64(tier.Events), route.Name, tier.Wait)
		}
	}
}
