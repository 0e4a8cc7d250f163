package middleware

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Match parks an event that came through a binding which the route no longer asks for. A worker cannot list bindings
// and deletes nothing, so narrowing MATCH leaves the old one on the broker.
func Match(patterns webhook.Patterns) message.HandlerMiddleware {
	stale := parkError{reason: webhook.Unmatched, error: fmt.Errorf(
		"a stale binding delivered an event that MATCH (%v) does not cover; remove it with `webhooks topology apply`",
		patterns)}

	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		if d.Unmatched(patterns) {
			return stale
		}
		return next(msg)
	})
}
