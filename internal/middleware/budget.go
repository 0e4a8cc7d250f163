package middleware

import (
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Queues recognises a route's queues in x-death, which also names those of other routes and other systems.
type Queues interface {
	IsTier(queue string) bool
	Owns(queue string) bool
}

// Budget reads from x-death which attempt this is, and when it is due.
//
// RabbitMQ 4 forgets x-death when a client republishes, so each copy carries the count so far in a header, and its
// expiry from a tier adds one. Without such an expiry the header counts for nothing, and so a parked event starts
// afresh however it is moved back.
func Budget(queues Queues) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		d.Attempt = 1
		if expiries := tierExpiries(d.Deaths, queues); expiries > 0 {
			carried, _ := strconv.ParseUint(msg.Metadata[webhook.HeaderSpent], 10, 16)
			d.Attempt += int(carried) + expiries

			due, _ := time.Parse(time.RFC3339Nano, msg.Metadata[webhook.HeaderNotBefore])
			if time.Until(due) <= webhook.MaxRetryAfter { // a later time is not of our making, and would hop for ever
				d.NotBefore = due
			}
		}
		return next(msg)
	})
}

// tierExpiries is zero for an event that the broker itself has parked since.
func tierExpiries(deaths []delivery.Death, queues Queues) (count int) {
	for _, death := range deaths {
		switch {
		case death.Reason == "expired" && queues.IsTier(death.Queue):
			count += death.Count
		case queues.Owns(death.Queue):
			return 0
		}
	}
	return count
}
