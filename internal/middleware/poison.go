package middleware

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Poison parks what no retry can fix: a body that cannot be read, an error marked [webhook.Permanent], as decoding,
// validation and the forwarder mark theirs, and an event that the route no longer asks for. A worker cannot list
// bindings and deletes nothing, so narrowing MATCH leaves the old binding on the broker.
func Poison(patterns webhook.Patterns) message.HandlerMiddleware {
	stale := parkError{reason: webhook.Unmatched, error: fmt.Errorf(
		"a stale binding delivered an event that MATCH (%v) does not cover; remove it with `webhooks topology apply`",
		patterns)}

	return link(func(msg *message.Message, d *delivery.Delivery, next nextResult) Result {
		switch {
		case d.Unreadable != nil:
			return Result{Err: parkError{d.Unreadable, webhook.Poison}}
		case d.Routed && !patterns.Match(d.RoutingKey):
			return Result{Err: stale}
		}
		result := next(msg)
		if result.Err != nil && webhook.IsPermanent(result.Err) {
			result.Err = parkError{result.Err, webhook.Poison}
		}
		return result
	})
}
