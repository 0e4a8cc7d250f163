package delivery

import (
	"cmp"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/zeebo/xxh3"

	"example.com/webhooks/internal/webhook"
)

// OrderKey returns the event's value of ORDER_BY, or "" if it has none.
func OrderKey(p webhook.Policy, msg *message.Message, d *Delivery) string {
	body := d.BodyOf(msg)
	body.ContentType = cmp.Or(body.ContentType, p.ContentType)
	return p.OrderBy.In(webhook.Header(msg.Metadata), body)
}

// LaneOf returns the lane of an order key. Queued events rely on it, so it must never change.
//
// RabbitMQ's consistent-hash exchange would do the same, but a restarted broker may rebuild its ring differently, and a
// key would then overtake its own queued events.
func LaneOf(key string, lanes int) int { return int(xxh3.HashString(key) % uint64(lanes)) }
