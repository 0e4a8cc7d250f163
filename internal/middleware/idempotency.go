package middleware

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/zeebo/xxh3"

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
	return link(func(msg *message.Message, d *delivery.Delivery, next func(*message.Message) Result) Result {
		if d.IDKind == delivery.GeneratedID {
			return next(msg)
		}
		ctx := context.Background() // the store bounds its own calls, and cancelling one would leave its outcome unknown

		switch claim, err := keys.Claim(ctx, d.Key); {
		case err != nil:
			return Result{Err: errStore}
		case claim.State == store.Busy:
			return Result{Err: errClaimed}
		case claim.State == store.Done && conflicts(claim.Digest, msg, d):
			return Result{Err: errConflict}
		case claim.State == store.Done:
			return Result{Err: errDuplicate}
		}

		digest := digestOf(msg, d) // now, since the handler may write to the body
		result := next(msg)
		if result.Err != nil {
			keys.Release(ctx, d.Key)
			return result
		}
		// If the process must stop first, the event is acked all the same: handing it back would make a repeat certain.
		_ = wait.Until(life, func() error { return keys.Complete(ctx, d.Key, digest) })
		return result
	})
}

// A record has 64 bits with which to tell a duplicate from another event under the same id. For a producer's id they
// are a hash of the routing key and the body. For a provider's they are this mark and a hash of the routing key alone.
const routingKeyMark = 0x74797065

func digestOf(msg *message.Message, d *delivery.Delivery) uint64 {
	if d.IDKind == delivery.ProducerID {
		return d.Digest(msg)
	}
	return routingKeyDigest(d)
}

func routingKeyDigest(d *delivery.Delivery) uint64 {
	return routingKeyMark<<32 | xxh3.HashString(d.RoutingKey)>>32
}

// conflicts reports whether a record is that of another event. A provider's id can meet a record without the mark, such
// as one from an earlier release. Its body may differ, so nothing can be compared, and it is a duplicate.
func conflicts(recorded uint64, msg *message.Message, d *delivery.Delivery) bool {
	if recorded>>32 == routingKeyMark {
		return recorded != routingKeyDigest(d)
	}
	return d.IDKind == delivery.ProducerID && recorded != d.Digest(msg)
}
