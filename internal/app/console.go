package app

import (
	"log/slog"

	"example.com/webhooks/internal/ops/console"
)

// newConsole shows every route that is defined. It connects to the broker only once someone has signed in.
func newConsole(s Settings, log *slog.Logger) (*console.Console, func(), error) {
	c, err := console.New(s.Console, NewDeadLetters(s, "console", log), Policies(s.Routes...))
	return c, c.Close, err
}
