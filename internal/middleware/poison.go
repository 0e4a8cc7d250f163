package middleware

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Poison picks out the failures that no retry can fix: a body that cannot be read, and an error marked
// [webhook.Permanent], as decoding, validation and the forwarder mark theirs.
func Poison() message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		if d.Unreadable != nil {
			return parkError{d.Unreadable, webhook.Poison}
		}
		err := next(msg)
		if err != nil && webhook.IsPermanent(err) {
			return parkError{err, webhook.Poison}
		}
		return err
	})
}
