package middleware

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Identify gives the delivery its id and its idempotency key.
func Identify(route webhook.Route) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		growStack(false)
		msg.SetContext(delivery.With(msg.Context(), d)) // each middleware would look past the router's five values
		d.Route = route.Name
		d.ContentType = cmp.Or(d.ContentType, route.ContentType)
		d.ID, d.IDKind = FindID(msg, d, route.IDFrom)
		d.Key = Key(route.Name, msg, d.ID)
		return next(msg)
	})
}

// FindID returns the id that the event came with, or else makes one up.
func FindID(msg *message.Message, d *delivery.Delivery, from webhook.Field) (string, delivery.IDKind) {
	header := webhook.Header(msg.Metadata)
	if id := from.In(header, d.BodyOf(msg)); id != "" {
		return id, delivery.TrustedID
	}
	id := d.MessageID
	if id == "" {
		id = cmp.Or(header.Get("Idempotency-Key"), header.Get("webhook-id"), msg.UUID)
	}
	switch {
	case id == "":
		return uuid.NewString(), delivery.GeneratedID
	case header[webhook.HeaderSource] != "" || header[webhook.HeaderParent] != "":
		return id, delivery.TrustedID
	}
	return id, delivery.ProducerID
}

// Key is route:source:id. Stores and downstreams remember keys, so their form must never change.
func Key(route string, msg *message.Message, id string) string {
	return route + ":" + keyPart(msg.Metadata[webhook.HeaderSource]) + ":" + keyPart(id)
}

// keyPart keeps plain text readable and hashes the rest, which a header could not carry. Plain text has no ~, so the
// two forms never collide.
func keyPart(text string) string {
	const maxPlain = 100
	plain := len(text) <= maxPlain
	for i := 0; plain && i < len(text); i++ {
		c := text[i]
		plain = 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-'
	}
	if plain {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return "~" + hex.EncodeToString(sum[:20])
}

// digest tells a duplicate from another event under the same id.
func digest(msg *message.Message, d *delivery.Delivery) uint64 {
	return xxh3.HashSeed(msg.Payload, xxh3.HashString(d.RoutingKey))
}

// Fingerprint names an event in a way that survives its redelivery, even if it has no id. A replay gets a new one.
func Fingerprint(msg *message.Message, d *delivery.Delivery) string {
	name := d.Key
	if d.IDKind == delivery.GeneratedID {
		name = d.Route
	}
	mark := digest(msg, d) ^ xxh3.HashString(msg.Metadata[webhook.HeaderHistory])
	return name + "/" + strconv.FormatUint(mark, 16)
}
