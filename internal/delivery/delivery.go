// Package delivery describes one arrival of an event at a route, and what becomes of it.
package delivery

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/webhook"
)

// Delivery is one arrival of an event at a route: what the broker said of it, and what the middleware has worked out.
// It travels in the message's context. Handlers read [Event] instead.
type Delivery struct {
	// Set by the subscriber.
	Queue           string
	MessageID       string // the AMQP property
	RoutingKey      string // as first published
	ContentType     string
	ContentEncoding string
	ReceivedAt      time.Time
	Redelivered     bool // the broker has handed it out before, so an attempt may have begun
	Routed          bool // it has come straight through a topic binding
	Deaths          []Death
	History         []Failure
	Unreadable      error // why the message has no payload
	Broker          Broker

	// Set by the middleware.
	Route     string
	ID        string
	IDKind    IDKind
	Key       string // ID, scoped by route and source; valid in a header whatever the ID
	OrderKey  string
	Attempt   int // from 1
	NotBefore time.Time
	Fate      Fate
}

// IDKind says how far an id can be trusted to name one event.
type IDKind int

// The kinds of id.
const (
	ProducerID  IDKind = iota // a reuse with another body or routing key is a conflict
	TrustedID                 // from the ingress, ID_FROM or a parent event: any reuse is a duplicate
	GeneratedID               // the event came without one, and is never taken for a duplicate
)

// Broker is what can be done with a delivery besides acknowledging it. Both methods return once the broker has
// confirmed the message and routed it to a queue.
type Broker interface {
	// Copy sends the event to the retry tier or the DLQ that its Fate names. It keeps trying for as long as the
	// delivery can still be acknowledged.
	Copy(d *Delivery) error
	// Publish sends new events to the main exchange, with topic as their routing key.
	Publish(topic string, messages ...*message.Message) error
}

// Death is one entry of the broker's x-death header.
type Death struct {
	Queue  string    `json:"queue"`
	Reason string    `json:"reason"` // expired, rejected, delivery_limit or maxlen
	Count  int       `json:"count"`
	Time   time.Time `json:"time,omitzero"`
}

// Failure is one entry of an event's history.
type Failure struct {
	Time    time.Time      `json:"time"`
	Attempt int            `json:"attempt,omitempty"` // zero when the handler did not run
	Status  int            `json:"status,omitempty"`  // the downstream's, when it answered
	Error   string         `json:"error"`
	Answer  string         `json:"answer,omitempty"` // the start of the downstream's answer
	Deaths  []Death        `json:"deaths,omitempty"` // how the event had reached this attempt
	Parked  webhook.Reason `json:"parked,omitempty"` // set when this failure parked the event
}

// BodyOf returns the message's body with the delivery's content type and encoding.
func (d *Delivery) BodyOf(msg *message.Message) webhook.Body {
	return webhook.Body{Bytes: msg.Payload, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding}
}

// Unmatched reports whether the delivery came through a binding that is not among the patterns.
func (d *Delivery) Unmatched(patterns webhook.Patterns) bool {
	return d.Routed && !patterns.Match(d.RoutingKey)
}

type deliveryKey struct{}

// With returns a context that carries d.
func With(ctx context.Context, d *Delivery) context.Context {
	return context.WithValue(ctx, deliveryKey{}, d)
}

// Of returns the delivery that ctx belongs to. Outside a route, as in a plain unit test, it is empty.
func Of(ctx context.Context) *Delivery {
	if d, ok := ctx.Value(deliveryKey{}).(*Delivery); ok {
		return d
	}
	return &Delivery{}
}
