package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
)

// ErrTooLarge is returned by a publisher for a message that the broker cannot take, however often it is sent.
var ErrTooLarge = errors.New("the message is larger than the broker accepts")

// Publish sends data as JSON in a follow-up event, and returns once the broker has confirmed it. Its id derives from
// the handler's event, the routing key and the number of follow-ups before it, so those of a repeated attempt are
// dropped as duplicates: publish them in the same order every time.
//
// It waits for a broker that is down, blocked or full, even past the deadline of ctx. Only a shutdown ends the wait.
func Publish[T any](ctx context.Context, routingKey string, data T) error {
	parent := AttemptOf(ctx)
	if parent.Batch {
		return ErrNoEvent
	}
	if parent.Publish == nil {
		return errors.New("webhook.Publish needs the context that the handler was given")
	}
	body, err := json.Marshal(data)
	if err != nil {
		return Permanent(fmt.Errorf("encode follow-up event: %w", err))
	}
	index := int(parent.followUps.Add(1))
	id := uuid.NewSHA1(uuid.NameSpaceURL, []byte(parent.Key+"#"+strconv.Itoa(index)+"#"+routingKey))

	msg := message.NewMessageWithContext(ctx, id.String(), body)
	msg.Metadata.Set(HeaderContentType, "application/json")
	msg.Metadata.Set(HeaderParent, parent.Key)
	if err = parent.Publish(routingKey, msg); errors.Is(err, ErrTooLarge) {
		return Permanent(err)
	}
	return err
}

// ErrBrokerDown is returned by a publisher that has given up on a broker which is unreachable or blocked.
var ErrBrokerDown = errors.New("the broker is not taking messages")
