// Package dlq reads, replays, exports and purges dead letters, with nothing but the broker. The commands and the
// console share it.
package dlq

import (
	"context"
	"log/slog"
	"time"

	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// Settings are the rules for dead letters.
type Settings struct {
	LegalHold bool `env:"LEGAL_HOLD" envDefault:"false" doc:"Set to true to make dlq purge refuse."`
}

// Client works on one namespace's dead letters. It declares none of the topology, so it needs no route's settings.
type Client struct {
	Conn     *rabbit.Connection // not a publisher's, on which an alarm would block the acks
	Broker   rabbit.Settings
	Settings Settings
	Log      *slog.Logger // gets the audit lines

	// Policies helps to find the ids of events that no worker has named. It may lack any route.
	Policies map[string]webhook.Policy
	// Waiting, if set, is called when someone else has been reading the route for a while.
	Waiting func(route string)
}

// CheckRoute reports whether dead letters can be kept under this name.
func CheckRoute(name string) error {
	if name == webhook.Unrouted {
		return nil
	}
	return webhook.CheckName(name)
}

// Audit logs who did what to a route's dead letters, whatever the log level.
func (c *Client) Audit(action, by, route string, details ...any) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "audit", 0)
	record.Add("action", action, "by", by, "route", route)
	record.Add(details...)
	_ = c.Log.Handler().Handle(context.Background(), record)
}

// outcome is how an audit line says that an action ended.
func outcome(err error) string {
	if err != nil {
		return err.Error()
	}
	return "complete"
}
