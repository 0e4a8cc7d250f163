package rabbit

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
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
func (c *Connection) CompareQueue(ctx context.Context, q Queue) (Comparison, error) {
	state, err := c.Inspect(ctx, q.Name)
	if err != nil || !state.Exists || q.Foreign {
		return compared(state.Exists, err)
	}
	return compared(true, c.do(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(q.Name, true, false, false, false, q.Arguments)
		return err
	}))
}

// CompareExchange is [Connection.CompareQueue] for an exchange.
func (c *Connection) CompareExchange(ctx context.Context, e Exchange) (Comparison, error) {
	exists, err := c.HasExchange(ctx, e.Name)
	if err != nil || !exists || e.Foreign {
		return compared(exists, err)
	}
	return compared(true, c.do(ctx, func(ch *amqp.Channel) error {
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
	case inequivalent.MatchString(reply.Reason):
		name, has, needs := mismatch(reply)
		return Comparison{Exists: true, Difference: fmt.Sprintf("%s is %s, and must be %s", name, has, needs)}, nil
	}
	return Comparison{Exists: true, Difference: reply.Reason}, nil // cut short, as it is for a long name
}

// HasExchange reports whether the exchange exists.
func (c *Connection) HasExchange(ctx context.Context, name string) (bool, error) {
	err := c.do(ctx, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, "", true, false, false, false, nil)
	})
	if replyCode(err) == amqp.NotFound {
		return false, nil
	}
	return err == nil, err
}

// Forward binds one exchange to another.
func (c *Connection) Forward(ctx context.Context, from, key, to string) error {
	return c.do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeBind(to, key, from, false, nil) })
}

// Unbind removes bindings. Like the deletions, it succeeds for what does not exist.
func (c *Connection) Unbind(ctx context.Context, bindings ...Binding) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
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
func (c *Connection) DeleteEmptyQueue(ctx context.Context, name string) error {
	return c.do(ctx, func(ch *amqp.Channel) error {
		state, err := awaitIdle(ctx, ch, name)
		switch {
		case noSuchQueue(err):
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
func (c *Connection) DeleteExchange(ctx context.Context, name string) error {
	return c.do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}

// DeleteUnusedExchange returns [ErrInUse] for an exchange that anything is bound to.
func (c *Connection) DeleteUnusedExchange(ctx context.Context, name string) error {
	err := c.do(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, true, false) })
	if replyCode(err) == amqp.PreconditionFailed {
		return ErrInUse
	}
	return err
}

func (c *Connection) do(ctx context.Context, fn func(*amqp.Channel) error) error {
	_, err := withChannel(ctx, c, func(ch *amqp.Channel) (struct{}, error) { return struct{}{}, fn(ch) })
	return err
}

// CheckMigration refuses a route that `topology migrate` has begun and not finished: its oldest events are not in its
// queues, and declaring it would undo the migration's bindings. Since each check leaves an error in the broker's log,
// one that passed holds for as long as the connection, whose consumers keep a migration from starting.
func (c *Connection) CheckMigration(ctx context.Context, names Names) error {
	l, err := c.link(ctx)
	if err != nil {
		return err
	}
	if _, passed := l.unmigrated.Load(names); passed {
		return nil
	}
	switch begun, err := c.HasExchange(ctx, names.Migration()); {
	case err != nil:
		return explain(err, "exchange "+names.Migration(), "")
	case begun:
		return &RefusedError{fmt.Sprintf("route %s is being migrated, and its events are safe meanwhile. If that was "+
			"interrupted, finish it with `webhooks topology migrate --route %[1]s`", names.Route)}
	}
	l.unmigrated.Store(names, true)
	return nil
}
