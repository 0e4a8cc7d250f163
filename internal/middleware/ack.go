package middleware

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// AckAfterSuccess lets the router ack only an event that is safe: it has succeeded, or the broker has confirmed its
// copy. Any other is nacked, and the broker hands it out again.
func AckAfterSuccess() message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		err := next(msg)
		if err == nil {
			switch d.Fate.Outcome {
			case webhook.Done, webhook.Duplicate:
				return nil
			case webhook.Retried, webhook.Deferred, webhook.Parked, webhook.Sorted:
				if d.Broker.Copy(d) == nil {
					return nil
				}
			case webhook.Interrupted:
			}
		}
		d.Fate = delivery.Fate{Outcome: webhook.Interrupted, Took: d.Fate.Took}
		return context.Canceled // the one error that the router does not log
	})
}
