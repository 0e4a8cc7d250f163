package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
//
// On a transactional route the handler's own transaction writes the record, with the follow-up events in it. They are
// published here: after the commit, and again for each duplicate, since the first time may have been cut short.
func Idempotency(life context.Context, keys store.Store, transactional bool) message.HandlerMiddleware {
	return link(func(msg *message.Message, d *delivery.Delivery, next nextResult) Result {
		if d.IDKind == delivery.GeneratedID && !transactional {
			return next(msg)
		}
		ctx := context.Background() // the store bounds its own calls, and cancelling one would leave its outcome unknown

		claim, err := keys.Claim(ctx, d.Key)
		switch {
		case err != nil:
			return Result{Err: errStore}
		case claim.State == store.Busy:
			return Result{Err: errClaimed}
		case claim.State == store.Done && conflicts(claim.Digest, msg, d):
			return Result{Err: errConflict}
		case claim.State == store.Done:
			return Result{Err: cmp.Or(publishAll(life, d, claim.FollowUps), errDuplicate)}
		}

		record := &store.Record{Key: d.Key, Digest: digestOf(msg, d), Transactor: claim.Transactor}
		if transactional {
			defer msg.SetContext(msg.Context())
			msg.SetContext(store.WithRecord(msg.Context(), record))
		}
		result := next(msg)
		switch {
		case record.Committed():
			keys.Release(ctx, d.Key)
			result.Err = publishAll(life, d, record.FollowUps())
		case result.Err != nil:
			keys.Release(ctx, d.Key)
		default:
			// If the process must stop first, the event is acked all the same: handing it back would make a repeat certain.
			_ = wait.Until(life, func() error { return keys.Complete(ctx, d.Key, record.Digest) })
		}
		return result
	})
}

// publishAll returns once the broker has confirmed the follow-ups, which is for as long as the process lives.
func publishAll(life context.Context, d *delivery.Delivery, followUps []store.FollowUp) error {
	for _, followUp := range followUps {
		msg := message.NewMessageWithContext(life, followUp.ID, followUp.Body)
		msg.Metadata = followUp.Header
		switch err := d.Broker.Publish(followUp.RoutingKey, msg); {
		case errors.Is(err, webhook.ErrTooLarge):
			return webhook.Permanent(fmt.Errorf("the handler has committed, but not sent its follow-up event: %w", err))
		case err != nil:
			return errInterrupted
		}
	}
	return nil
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
