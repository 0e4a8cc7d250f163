package queues

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/rabbit"
)

// The calls here are for the topology commands. A worker never unbinds or deletes anything.

// ErrNotPermitted means that the user's permissions do not cover a question.
var ErrNotPermitted = errors.New("not permitted")

// ErrInUse means that an exchange still has bindings.
var ErrInUse = errors.New("in use")

// Comparison is how an exchange or a queue on the broker relates to the one that is wanted.
type Comparison struct {
	Exists     bool
	Difference string // the first argument that differs, if any
}

// CompareQueue changes nothing: it declares only a queue that exists, which the broker either ignores or refuses.
func CompareQueue(ctx context.Context, c *rabbit.Connection, q rabbit.Queue) (Comparison, error) {
	state, err := c.Inspect(ctx, q.Name)
	if err != nil || !state.Exists || q.Foreign {
		return compared(state.Exists, err)
	}
	return compared(true, c.Do(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(q.Name, true, false, false, false, q.Arguments)
		return err
	}))
}

// CompareExchange is [CompareQueue] for an exchange.
func CompareExchange(ctx context.Context, c *rabbit.Connection, e rabbit.Exchange) (Comparison, error) {
	exists, err := c.HasExchange(ctx, e.Name)
	if err != nil || !exists || e.Foreign {
		return compared(exists, err)
	}
	return compared(true, c.Do(ctx, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(e.Name, e.Kind, true, false, false, false, e.Arguments)
	}))
}

func compared(exists bool, err error) (Comparison, error) {
	reply, ok := errors.AsType[*amqp.Error](err)
	switch {
	case ok && reply.Code == amqp.AccessRefused:
		return Comparison{}, fmt.Errorf("%w: %s", ErrNotPermitted, reply.Reason)
	case !ok || reply.Code != amqp.PreconditionFailed:
		return Comparison{Exists: exists}, err
	}
	if name, has, needs, ok := rabbit.Mismatch(reply); ok {
		return Comparison{Exists: true, Difference: fmt.Sprintf("%s is %s, and must be %s", name, has, needs)}, nil
	}
	return Comparison{Exists: true, Difference: reply.Reason}, nil // cut short, as it is for a long name
}

// Forward binds one exchange to another.
func Forward(ctx context.Context, c *rabbit.Connection, from, key, to string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeBind(to, key, from, false, nil) })
}

// Unbind removes bindings. Like the deletions, it succeeds for what does not exist.
func Unbind(ctx context.Context, c *rabbit.Connection, bindings ...rabbit.Binding) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		for _, b := range bindings {
			if err := ch.QueueUnbind(b.Queue, b.Key, b.Exchange, nil); err != nil {
				return fmt.Errorf("unbind %s from %s: %w", b.Queue, b.Exchange, err)
			}
		}
		return nil
	})
}

// DeleteEmptyQueue deletes a queue unless it has messages or consumers. A quorum queue cannot test that and delete
// itself in one step, so first cut off whatever feeds it.
func DeleteEmptyQueue(ctx context.Context, c *rabbit.Connection, name string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error {
		state, err := awaitIdle(ctx, ch, name)
		switch {
		case rabbit.NoSuchQueue(err):
			return nil
		case err != nil:
			return err
		case state.Messages > 0:
			return fmt.Errorf("queue %s was not deleted: it has %d events", name, state.Messages)
		}
		_, err = ch.QueueDelete(name, false, false, false)
		return err
	})
}

// DeleteExchange deletes an exchange, and its bindings with it.
func DeleteExchange(ctx context.Context, c *rabbit.Connection, name string) error {
	return c.Do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}

// DeleteUnusedExchange returns [ErrInUse] for an exchange that anything is bound to.
func DeleteUnusedExchange(ctx context.Context, c *rabbit.Connection, name string) error {
	err := c.Do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, true, false) })
	if rabbit.ReplyCode(err) == amqp.PreconditionFailed {
		return ErrInUse
	}
	return err
}
