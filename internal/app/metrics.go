package app

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/ops/metrics"
	"example.com/webhooks/internal/rabbit"
)

// newQueueMetrics counts the queues of every route that is defined, since one that no process runs matters most. It has
// a connection of its own, so that reading a large DLQ never delays a delivery.
func newQueueMetrics(s Settings, reg *prometheus.Registry, log *slog.Logger) *metrics.Queues {
	client := &dlq.Client{Conn: rabbit.NewConnection(s.Broker, "metrics", log), Broker: s.Broker, Log: log}
	queues := metrics.NewQueues(s.Metrics, client, Policies(s.Routes...))
	reg.MustRegister(queues)
	return queues
}

// exportState lets each scrape read the state of the running process.
func exportState(reg prometheus.Registerer, h *Health) {
	process := metrics.Process{
		ConsumersUp:      h.broker.Consumers.Connected,
		PublisherUp:      h.broker.Publisher.Connection().Connected,
		PublisherBlocked: h.broker.Publisher.Connection().Blocked,
		StoreUp:          h.StoreUp,
		MemoryHeld:       h.worker.Memory.Held,
	}
	for _, r := range h.worker.Routes {
		process.Routes = append(process.Routes,
			metrics.Route{Route: r.Route, Gate: r.Gate.State, Consuming: r.Consuming, Prefetch: r.Prefetch})
	}
	process.Register(reg)
}
