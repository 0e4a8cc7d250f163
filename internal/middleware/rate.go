package middleware

import (
	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Rate spaces attempts evenly. It comes before the attempt's timeout, so waiting costs the event nothing.
func Rate(limit webhook.Rate) message.HandlerMiddleware {
	limiter := rate.NewLimiter(rate.Limit(limit.PerSecond()), 1)
	return New(func(msg *message.Message, _ *delivery.Delivery, next Next) error {
		if limit > 0 && limiter.Wait(msg.Context()) != nil {
			return ErrInterrupted
		}
		return next(msg)
	})
}
