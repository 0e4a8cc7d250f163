package middleware

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

var errConflict = parkError{
	errors.New("this id has already succeeded with another body or routing key"), webhook.Conflict,
}

// Idempotency runs an event only while it holds the claim on its key, and marks the key done only after success. It
// keeps trying to record a success until life ends.
func Idempotency(life context.Context, keys store.Store) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		if d.IDKind == delivery.GeneratedID {
			return next(msg)
		}
		// The store bounds its own calls. Cancelling one would leave its outcome unknown.
		ctx, sum := context.Background(), digest(msg, d)

		switch claim, err := keys.Claim(ctx, d.Key); {
		case err != nil:
			return fmt.Errorf("%w: %w", errWait, err)
		case claim.State == store.Busy:
			return errWait
		case claim.State == store.Done && d.IDKind == delivery.ProducerID && claim.Digest != sum:
			return errConflict
		case claim.State == store.Done:
			return errDuplicate
		}

		if err := next(msg); err != nil {
			keys.Release(ctx, d.Key)
			return err
		}
		// If the process must stop first, the event is acked all the same: handing it back would make a repeat certain.
		_ = wait.Until(life, func() error { return keys.Complete(ctx, d.Key, sum) })
		return nil
	})
}
