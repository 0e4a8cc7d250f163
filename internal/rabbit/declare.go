package rabbit

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Declare creates what is missing of the topology. It never changes or deletes anything.
func (c *Connection) Declare(ctx context.Context, t Topology) error {
	for _, e := range t.Exchanges {
		if err := c.Ask(ctx, "exchange "+e.Name, e.Declare); err != nil {
			return advise(err, "exchange "+e.Name, "Choose another WEBHOOKS_NAMESPACE (a route can bind to this exchange "+
				"with WEBHOOKS_ROUTE_<NAME>_EXCHANGE), or delete the exchange once nothing uses it")
		}
	}
	for _, q := range t.Queues {
		if err := c.declareQueue(ctx, q); err != nil {
			return advise(err, "queue "+q.Name, "Arguments cannot change in place: stop the route's workers and run "+
				"`webhooks topology migrate --route "+q.Route+"`, which keeps the queue's messages")
		}
	}
	return c.Ask(ctx, "the bindings", func(ch *amqp.Channel) error {
		for _, b := range t.Bindings {
			if err := ch.QueueBind(b.Queue, b.Key, b.Exchange, false, nil); err != nil {
				return advise(err, b.String(), "")
			}
		}
		return nil
	})
}

// declareQueue accepts a queue with its earlier arguments. It remembers those, since each refusal leaves an error in
// the broker's log.
func (c *Connection) declareQueue(ctx context.Context, q Queue) error {
	if _, outdated := c.outdated.Load(q.Name); outdated && c.hasQueue(ctx, q.Name) {
		return nil
	}
	err := c.Ask(ctx, "queue "+q.Name, q.Declare)
	if Difference(err) == "" || q.Earlier == nil {
		return err
	}
	q.Arguments = q.Earlier
	if earlierErr := c.Ask(ctx, "queue "+q.Name, q.Declare); Difference(earlierErr) != "" {
		return err
	} else if earlierErr != nil {
		return earlierErr
	}
	c.outdated.Store(q.Name, true)
	return nil
}

// hasQueue is false too when the broker cannot tell. Declaring the queue then brings out the reason.
func (c *Connection) hasQueue(ctx context.Context, name string) bool {
	return c.Ask(ctx, "queue "+name, Queue{Name: name, Foreign: true}.Declare) == nil
}

// Declare declares the exchange, or checks that a foreign one exists.
func (e Exchange) Declare(ch *amqp.Channel) error {
	if e.Foreign {
		return ch.ExchangeDeclarePassive(e.Name, e.Kind, true, false, false, false, nil)
	}
	return ch.ExchangeDeclare(e.Name, e.Kind, true, false, false, false, e.Arguments)
}

// Declare declares the queue, or checks that a foreign one exists.
func (q Queue) Declare(ch *amqp.Channel) error {
	declare := ch.QueueDeclare
	if q.Foreign {
		declare = ch.QueueDeclarePassive
	}
	_, err := declare(q.Name, true, false, false, false, q.Arguments)
	return err
}

// RefusedError is an answer from the broker that only a person can change, so that trying again is pointless.
type RefusedError struct{ Advice string }

func (e *RefusedError) Error() string { return e.Advice }

var (
	unreachable  = regexp.MustCompile(`is down or inaccessible|timeout|stopped by supervisor|crashed`)
	inequivalent = regexp.MustCompile(`inequivalent arg '([^']+)'.*: received (.+?) but current is (.+)`)
	typedValue   = regexp.MustCompile(`^the value ('.*') of type '\w+'$`)
)

// advise turns the broker's reply about an object into advice. The remedy is for a difference in arguments.
func advise(err error, object, remedy string) error {
	reply, ok := errors.AsType[*amqp.Error](err)
	switch {
	case err == nil:
		return nil
	case Difference(err) != "":
		return &RefusedError{fmt.Sprintf("%s: %s. %s. Nothing was deleted", object, Difference(err), remedy)}
	case NoSuchQueue(err):
		return &RefusedError{fmt.Sprintf("%s: %s. Create it first; `webhooks topology apply` declares all of ours",
			object, reply.Reason)}
	case ok && reply.Code == amqp.AccessRefused:
		return &RefusedError{object + ": " + reply.Reason}
	}
	return fmt.Errorf("%s: %w", object, err)
}

// Difference returns the argument for which the broker refused a declaration, or "" if err is no such refusal.
func Difference(err error) string {
	reply, ok := errors.AsType[*amqp.Error](err)
	if !ok || reply.Code != amqp.PreconditionFailed {
		return ""
	}
	m := inequivalent.FindStringSubmatch(reply.Reason)
	if m == nil {
		return reply.Reason // cut short, as it is for a long name
	}
	has, needs := typedValue.ReplaceAllString(m[3], "$1"), typedValue.ReplaceAllString(m[2], "$1")
	return fmt.Sprintf("%s is %s, and must be %s", m[1], has, needs)
}

// NoSuchQueue tells a missing queue or exchange from one that is out of reach, which has the same reply code.
func NoSuchQueue(err error) bool {
	return ReplyCode(err) == amqp.NotFound && !unreachable.MatchString(err.Error())
}

// ReplyCode returns the AMQP reply code in err, or zero.
func ReplyCode(err error) int {
	if reply, ok := errors.AsType[*amqp.Error](err); ok {
		return reply.Code
	}
	return 0
}
