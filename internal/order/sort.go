package order

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/middleware"
	"example.com/webhooks/internal/webhook"
)

// Sort sends each keyed event in the work queue on to its key's lane. A [Keeper] on the work queue keeps each key's
// copies in order.
//
// Events without a key, and those that the route does not match, go through the chain here.
func Sort(workQueue string, policy webhook.Policy) message.HandlerMiddleware {
	return middleware.New(func(msg *message.Message, d *delivery.Delivery, next middleware.Next) error {
		if d.Queue != workQueue || d.OrderKey == "" || d.Unmatched(policy.Match) {
			return next(msg)
		}
		d.Fate = delivery.Fate{Outcome: webhook.Sorted, Lane: delivery.LaneOf(d.OrderKey, policy.Lanes)}
		return nil
	})
}
