package app

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/webhooks/internal/ingress"
	"example.com/webhooks/internal/ops/tracing"
)

func newIngress(
	s Settings, broker *Broker, health *Health, reg *prometheus.Registry, tracer *tracing.Tracer, log *slog.Logger,
) (*ingress.Server, error) {
	server, err := ingress.New(s.Ingress, s.ActiveSources(), tracer.Publisher(broker.Publisher), reg, log)
	if err == nil {
		server.Ready = func() bool { return health.Ready() == nil }
		server.BrokerReady = broker.Publisher.Ready
	}
	return server, err
}
