package middleware

import (
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

// errWait means that the event cannot run yet: its key is claimed, or the store is down.
var errWait = errors.New("cannot run yet")

// Hold keeps an event that cannot run yet, through no fault of its own, where it is: unacked, uncharged, and holding no
// slot. The broker's acknowledgement timeout bounds the wait.
func Hold() message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		var backoff wait.Backoff
		for {
			err := next(msg)
			if !errors.Is(err, errWait) && !errors.Is(err, webhook.ErrBrokerDown) {
				return err
			}
			d.Fate.Took = 0
			if backoff.Sleep(msg.Context()) != nil {
				return ErrInterrupted
			}
		}
	})
}
