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

// ErrLocked means that another connection holds a lock.
var ErrLocked = errors.New("another process holds the lock")

// ReadLock is the exclusive queue held by whoever scans the route's queues, which look empty to others meanwhile.
func (n Names) ReadLock() string { return n.DLQ() + ".lock" }

// TryLock takes the lock of that name, or fails with [ErrLocked]. The broker frees it if the process dies.
//
// An exclusive queue keeps other connections out, and an exclusive consumer the other users of this one. RabbitMQ 4.2
// keeps such a queue while its node is down. No other lock would serve a reader better: a quorum queue hides what
// a reader on that node had taken for just as long.
func (c *Connection) TryLock(ctx context.Context, name string) (unlock func(), err error) {
	ch, _, err := c.channel(ctx)
	if err != nil {
		return nil, err
	}
	if _, err = ch.QueueDeclare(name, false, true, true, false, Arguments{"x-queue-type": "classic"}); err == nil {
		_, err = ch.Consume(name, consumerTag, true, true, false, false, nil)
		if ReplyCode(err) == amqp.AccessRefused && strings.Contains(err.Error(), "exclusive use") {
			return nil, fmt.Errorf("%w %s", ErrLocked, name)
		}
	}
	switch ReplyCode(err) {
	case amqp.ResourceLocked, amqp.NotFound: // not found: its holder has only just deleted it
		return nil, fmt.Errorf("%w %s", ErrLocked, name)
	}
	if err != nil {
		return nil, explain(err, "lock "+name, "Delete that queue")
	}
	return sync.OnceFunc(func() {
		_, _ = ch.QueueDelete(name, false, false, false) // it would go by itself, but not before we return
		_ = ch.Close()
	}), nil
}

// lockExpiry is how long a lock's queue outlasts its last holder.
const lockExpiry = time.Hour

// Hold takes the route's lock until the connection is lost, or fails with [ErrLocked]. Holding it already is fine.
//
// The holder is the single active consumer of an empty quorum queue, which drops a consumer whose node is down.
// [Connection.TryLock] alone would lock out the very process that has failed over to another node.
func (c *Connection) Hold(ctx context.Context, names Names) error {
	return c.Do(ctx, func(*amqp.Channel) error { return c.hold(ctx, names) })
}

func (c *Connection) hold(ctx context.Context, names Names) error {
	c.holding.Lock()
	defer c.holding.Unlock()
	if ch := c.held[names.Lock()]; ch != nil && !ch.IsClosed() {
		return nil
	}
	// A consumer is not told whether it is the active one, so two processes must not look and join at the same time.
	unlock, err := c.TryLock(ctx, names.Queue()+".gate.lock")
	if err != nil {
		return err
	}
	defer unlock()

	ch, _, err := c.channel(ctx)
	if err != nil {
		return err
	}
	if err := consumeIfFree(ch, names.Lock()); err != nil {
		_ = ch.Close()
		return err
	}
	c.held[names.Lock()] = ch
	return nil
}

func consumeIfFree(ch *amqp.Channel, name string) error {
	arguments := Arguments{
		"x-queue-type": "quorum", "x-single-active-consumer": true, "x-expires": lockExpiry.Milliseconds(),
	}
	if _, err := ch.QueueDeclare(name, true, false, false, false, arguments); err != nil {
		return explain(err, "lock "+name, "Delete that queue")
	}
	switch queue, err := Counts(ch, name); {
	case err != nil:
		return fmt.Errorf("lock %s: %w", name, err)
	case queue.Consumers > 0:
		return fmt.Errorf("%w %s", ErrLocked, name)
	}
	deliveries, err := ch.Consume(name, consumerTag, true, false, false, false, nil)
	if err != nil {
		return explain(err, "lock "+name, "")
	}
	go func() {
		for range deliveries { // nothing comes; it ends when the channel or the queue does
		}
		_ = ch.Close()
	}()
	return nil
}
