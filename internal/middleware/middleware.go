// Package middleware holds the Watermill middleware that every event passes through, one to a file. Package pipeline
// lists them in order.
//
// Those inside [Decide] report by the error they return. Decide turns that error into the delivery's Fate, and those
// outside it act on the fate.
package middleware

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
)

// Next runs the rest of the chain.
type Next func(*message.Message) error

// Func is a middleware in the shape that ours need: with the delivery at hand, and producing no messages.
type Func func(msg *message.Message, d *delivery.Delivery, next Next) error

// New makes a Watermill middleware of fn.
func New(fn Func) message.HandlerMiddleware {
	return func(handler message.HandlerFunc) message.HandlerFunc {
		next := func(msg *message.Message) error {
			_, err := handler(msg)
			return err
		}
		return func(msg *message.Message) ([]*message.Message, error) {
			return nil, fn(msg, delivery.Of(msg.Context()), next)
		}
	}
}
