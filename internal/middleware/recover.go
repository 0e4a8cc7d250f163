package middleware

import (
	"fmt"
	"runtime/debug"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// PanicError is a handler's panic.
type PanicError struct{ Value, Stack string }

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Recover turns a handler's panic into its error.
func Recover() message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = &PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
			}
		}()
		defer msg.SetContext(msg.Context())
		msg.SetContext(webhook.WithAttempt(msg.Context(), &webhook.Attempt{
			Route: d.Route, Queue: d.Queue, ID: d.ID, Key: d.Key, RoutingKey: d.RoutingKey, Number: d.Attempt,
			ReceivedAt: d.ReceivedAt, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
			Header:  webhook.Header(msg.Metadata),
			Publish: func(key string, msg *message.Message) error { return d.Broker.Publish(key, msg) },
		}))
		if err = next(msg); err != nil {
			_ = err.Error() // a nil pointer in an error interface panics here, where it is the handler's own failure
		}
		return err
	})
}
