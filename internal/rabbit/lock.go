package rabbit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// lockExpiry is how long a route's lock queue stays after its last holder has gone.
const lockExpiry = time.Hour

// ErrLocked means that another connection holds a lock.
var ErrLocked = errors.New("another process holds the lock")

// TryLock takes the lock of that name, or fails with [ErrLocked]. The broker frees it if the process dies.
//
// An exclusive queue keeps other connections out, and an exclusive consumer the other users of this one. RabbitMQ 4.2
// keeps such a queue while its node is down. No other lock would serve a reader better: a quorum queue hides what
// a reader on that node had taken for just as long.
func (c *Connection) TryLock(ctx context.Context, name string) (unlock func(), err error) {
	defer c.reportWait("lock " + name)()
	ch, _, err := c.channel(ctx)
	if err != nil {
		return nil, err
	}
	if _, err = ch.QueueDeclare(name, false, true, true, false, Arguments{"x-queue-type": "classic"}); err == nil {
		_, err = ch.Consume(name, consumerTag, true, true, false, false, nil)
	}
	switch code := ReplyCode(err); {
	case code == amqp.ResourceLocked, code == amqp.NotFound, // not found: its holder has only just deleted it
		code == amqp.AccessRefused && strings.Contains(err.Error(), "exclusive use"):
		return nil, fmt.Errorf("%w %s", ErrLocked, name)
	case err != nil:
		return nil, advise(err, "lock "+name, "Delete that queue")
	}
	return sync.OnceFunc(func() {
		_, _ = ch.QueueDelete(name, false, false, false) // it would go by itself, but not before we return
		_ = ch.Close()
	}), nil
}

// LockRoute takes the route's lock, or fails with [ErrLocked]. It is held for as long as the channel is open.
//
// The holder is the single active consumer of an empty quorum queue, which drops a consumer whose node is down.
// [Connection.TryLock] alone would lock out the very process that has failed over to another node.
func (c *Connection) LockRoute(ctx context.Context, names Names) (*amqp.Channel, error) {
	defer c.reportWait("queue " + names.Lock())()
	return await(ctx, func() (*amqp.Channel, error) {
		// A consumer is not told whether it is the active one, so two processes must not look and join at the same time.
		unlock, err := c.TryLock(ctx, names.Queue()+".gate.lock")
		if err != nil {
			return nil, err
		}
		defer unlock()
		ch, _, err := c.channel(ctx)
		if err != nil {
			return nil, err
		}
		if err := consumeIfFree(ch, names.Lock()); err != nil {
			_ = ch.Close()
			return nil, err
		}
		return ch, nil
	})
}

func consumeIfFree(ch *amqp.Channel, name string) error {
	lock := Queue{Name: name, Arguments: Arguments{
		"x-queue-type": "quorum", "x-single-active-consumer": true, "x-expires": lockExpiry.Milliseconds(),
	}}
	if err := lock.Declare(ch); err != nil {
		return advise(err, "lock "+name, "Delete that queue")
	}
	switch queue, err := Counts(ch, name); {
	case err != nil:
		return fmt.Errorf("lock %s: %w", name, err)
	case queue.Consumers > 0:
		return fmt.Errorf("%w %s", ErrLocked, name)
	}
	deliveries, err := ch.Consume(name, consumerTag, true, false, false, false, nil)
	if err != nil {
		return advise(err, "lock "+name, "")
	}
	go func() {
		for range deliveries { // nothing comes; it ends when the channel or the queue does
		}
		_ = ch.Close()
	}()
	return nil
}
