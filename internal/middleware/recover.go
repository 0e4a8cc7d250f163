package middleware

import (
	"fmt"
	"runtime/debug"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/webhook"
)

// PanicError is a handler's panic.
type PanicError struct{ Value, Stack string }

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Recover turns a handler's panic into its error.
func Recover() message.HandlerMiddleware {
	return New(func(msg *message.Message, _ *webhook.Delivery, next Next) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = &PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
			}
		}()
		if err = next(msg); err != nil {
			_ = err.Error() // a nil pointer in an error interface panics here, where it is the handler's own failure
		}
		return err
	})
}
