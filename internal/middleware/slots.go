package middleware

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
)

// Slots lets n events through at once. An event keeps its slot until its success is recorded, so a crash can repeat at
// most n calls.
func Slots(n int) message.HandlerMiddleware {
	slots := make(chan struct{}, n)
	return New(func(msg *message.Message, _ *delivery.Delivery, next Next) error {
		ctx := msg.Context()
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ErrInterrupted
		}
		return next(msg)
	})
}
