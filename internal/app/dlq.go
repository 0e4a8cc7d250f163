package app

import (
	"log/slog"

	"example.com/webhooks/internal/ops/dlq"
)

// NewDeadLetters returns a client whose connection the broker lists under name. Close its Conn when done.
func NewDeadLetters(s Settings, name string, log *slog.Logger) *dlq.Client {
	return dlq.NewClient(name, s.Broker, s.DLQ, definedRoutes(s), log)
}

func definedRoutes(s Settings) dlq.Routes { return Policies(s.Routes...) }
