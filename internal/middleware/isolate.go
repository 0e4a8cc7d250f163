package middleware

import (
	"errors"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
)

// maxOverrun is how long a handler may ignore the end of its context before the route goes on without it.
const maxOverrun = 5 * time.Second

var (
	errNacked    = errors.New("the handler nacked the message")
	errGoexit    = errors.New("the handler ended its goroutine")
	errAbandoned = errors.New("the handler ignores its context, and is still running")
)

// Isolate gives the handler a message, a delivery and a goroutine of its own. It can then neither ack nor alter the
// original, and is left behind if it overruns its timeout.
func Isolate(timeout time.Duration) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		ctx := msg.Context()
		own := message.NewMessageWithContext(ctx, d.ID, msg.Payload)
		maps.Copy(own.Metadata, msg.Metadata)

		result := make(chan error, 1)
		go func() {
			err := errGoexit
			defer func() { result <- err }()
			growStack(false)
			if err = next(own); err == nil && nacked(own) {
				err = errNacked
			}
		}()

		select {
		case err := <-result:
			return err
		case <-ctx.Done():
		}
		select {
		case err := <-result:
			return err
		case <-time.After(min(timeout, maxOverrun)):
			return errAbandoned
		}
	})
}

func nacked(msg *message.Message) bool {
	select {
	case <-msg.Nacked():
		return true
	default:
		return false
	}
}
