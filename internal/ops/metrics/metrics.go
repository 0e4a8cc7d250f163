// Package metrics exports what the worker does, and what waits in the broker, to Prometheus. Every label comes from
// the settings or from a fixed list, so no event can add a series. docs/observability.md lists the series.
//
// To do without it, delete this folder and internal/app/metrics.go, and the lines that then do not compile.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Process is how to ask a process for its state. Each function is called in a scrape, and must not wait.
type Process struct {
	ConsumersUp, PublisherUp, PublisherBlocked, StoreUp func() bool
	Routes                                              []Route
}

// Route is how to ask a running route for its state.
type Route struct {
	Name              string
	Paused, Consuming func() bool
	Held              func() (events int, full bool) // nil unless the route is ordered
}

// Register exports the state of the process, of its routes and of the Go runtime.
func (p Process) Register(reg prometheus.Registerer) {
	reg.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		promauto.With(reg).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	flag := func(name, help string, labels prometheus.Labels, is func() bool) {
		gauge(name, help, labels, func() float64 {
			if is() {
				return 1
			}
			return 0
		})
	}

	for name, up := range map[string]func() bool{"consumers": p.ConsumersUp, "publisher": p.PublisherUp} {
		flag("webhooks_broker_connected", "Whether the connection is open.", prometheus.Labels{"connection": name}, up)
	}
	flag("webhooks_broker_blocked", "Whether an alarm in the broker stops publishing.", nil, p.PublisherBlocked)
	flag("webhooks_store_up", "Whether the idempotency store answered its last ping.", nil, p.StoreUp)

	for _, r := range p.Routes {
		route := prometheus.Labels{"route": r.Name}
		flag("webhooks_route_paused", "Whether the route waits for its endpoint to come back.", route, r.Paused)
		flag("webhooks_route_consuming", "Whether this process consumes all of the route's queues.", route, r.Consuming)
		if r.Held == nil {
			continue
		}
		gauge("webhooks_order_held_events", "Events that wait behind an earlier one with their key.", route, func() float64 {
			events, _ := r.Held()
			return float64(events)
		})
		flag("webhooks_order_hold_full", "Whether held events fill a lane's prefetch.", route, func() bool {
			_, full := r.Held()
			return full
		})
	}
}
