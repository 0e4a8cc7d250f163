package app

import (
	"log/slog"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// NewDeadLetters returns a client whose connection the broker lists under name. Close its Conn when done.
func NewDeadLetters(s Settings, name string, log *slog.Logger) *dlq.Client {
	policies := map[string]webhook.Policy{}
	for _, route := range s.Routes {
		policies[route.Name] = route.Policy
	}
	return &dlq.Client{
		Conn: rabbit.NewConnection(s.Broker, name, log), Broker: s.Broker, Settings: s.DLQ, Log: log, Policies: policies,
	}
}
