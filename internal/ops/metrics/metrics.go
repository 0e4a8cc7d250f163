// Package metrics exports what the worker does, and what waits in the broker, to Prometheus. Every label comes from
// the settings or from a fixed list, so no event can add a series. docs/observability.md lists the series.
//
// To do without it, delete this folder and internal/app/metrics.go, and the lines that then do not compile.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/webhook"
)

// Process is how to ask a process for its state. Each function is called in a scrape, and must not wait.
type Process struct {
	ConsumersUp, PublisherUp, PublisherBlocked, StoreUp func() bool
	MemoryHeld                                          func() int64
	Routes                                              []Route
}

// Route is how to ask a running route for its state.
type Route struct {
	webhook.Route
	Gate      func() gate.State
	Consuming func() bool
	Prefetch  func() (events int, anyFull bool) // of all its queues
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

	gauge("webhooks_memory_held_bytes", "How much of MEMORY_BUDGET is in use.", nil, func() float64 {
		return float64(p.MemoryHeld())
	})

	for _, r := range p.Routes {
		route := prometheus.Labels{"route": r.Name}
		waiting := func(reason gate.Reason) func() float64 {
			return func() float64 { return float64(r.Gate().Waiting[reason]) }
		}
		flag("webhooks_route_consuming", "Whether this process consumes all of the route's queues.", route, r.Consuming)
		flag("webhooks_route_paused", "Whether the route's endpoint is down.", route, func() bool { return r.Gate().Down })
		gauge("webhooks_route_prefetch", "How many events the route may hold now.", route, func() float64 {
			events, _ := r.Prefetch()
			return float64(events)
		})
		gauge("webhooks_abandoned_attempts", "Handlers that ignore their context and still run.", route, func() float64 {
			return float64(r.Gate().Abandoned)
		})
		for _, reason := range gate.Reasons() {
			gauge("webhooks_gate_waiting_events", "Events that this process holds back, by what they wait for.",
				prometheus.Labels{"route": r.Name, "reason": string(reason)}, waiting(reason))
		}
		if !r.Ordered() {
			continue
		}
		gauge("webhooks_order_held_events", "Events that wait behind an earlier one of their key.",
			route, waiting(gate.Order))
		flag("webhooks_order_hold_full", "Whether held events fill a lane's prefetch.", route, func() bool {
			_, full := r.Prefetch()
			state := r.Gate()
			return full && state.Waiting[gate.Order] > 0 && state.Running < r.Concurrency
		})
	}
}
