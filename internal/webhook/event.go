// Package webhook is what a handler imports: the [Event] it receives, the [Route] that subscribes it, and the errors
// that say what should happen next.
package webhook

import (
	"context"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Event is one webhook, with its body decoded into Data.
type Event[T any] struct {
	ID         string // the provider's or producer's id; the same on every attempt
	Key        string // ID, scoped by route and source: the value to store for an exactly-once write
	Source     string // the routing key up to its first dot, such as "stripe"
	Type       string // the rest of the routing key, such as "invoice.paid"
	Attempt    int    // from 1
	ReceivedAt time.Time
	Header     Header
	Data       T

	values context.Context // in a batch: those of the event's own attempt
}

// EventOf describes the message that a [Raw] handler or a middleware was given. Data is the body as it was sent.
func EventOf(msg *message.Message) Event[[]byte] {
	return newEvent(msg, []byte(msg.Payload))
}

func newEvent[T any](msg *message.Message, data T) Event[T] {
	d := AttemptOf(msg.Context())
	source, eventType, _ := strings.Cut(d.RoutingKey, ".")
	return Event[T]{
		ID: d.ID, Key: d.Key, Source: source, Type: eventType,
		Attempt: d.Number, ReceivedAt: d.ReceivedAt, Header: Header(msg.Metadata), Data: data,
	}
}

// Header holds an event's headers as text.
type Header map[string]string

// Get returns a header's value whatever the letter case of its name, or "".
func (h Header) Get(name string) string {
	if value, ok := h[name]; ok {
		return value
	}
	// The smallest name wins, so that two spellings give the same answer on every attempt.
	var found, value string
	for n, v := range h {
		if strings.EqualFold(n, name) && (found == "" || n < found) {
			found, value = n, v
		}
	}
	return value
}
