package rabbit

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// Builder is watermill-amqp's TopologyBuilder for a [Topology]. It never deletes anything.
type Builder struct {
	Topology   Topology
	VerifyOnly bool // check that exchanges and queues exist, and declare none

	Guard func() error // if set, runs first and may forbid the rest
}

var _ wamqp.TopologyBuilder = Builder{}

// BuildTopology declares the whole topology, whatever the topic.
func (b Builder) BuildTopology(
	ch *amqp.Channel, _ wamqp.BuildTopologyParams, _ wamqp.Config, _ watermill.LoggerAdapter,
) error {
	return b.build(ch)
}

// ExchangeDeclare declares the whole topology too, since an exchange without its bindings would misroute events.
func (b Builder) ExchangeDeclare(ch *amqp.Channel, _ string, _ wamqp.Config) error {
	return b.build(ch)
}

func (b Builder) build(ch *amqp.Channel) error {
	if b.Guard != nil {
		if err := b.Guard(); err != nil {
			return err
		}
	}
	for _, exchange := range b.Topology.Exchanges {
		if err := declareExchange(ch, exchange, b.VerifyOnly); err != nil {
			return err
		}
	}
	for _, queue := range b.Topology.Queues {
		if err := declareQueue(ch, queue, b.VerifyOnly); err != nil {
			return err
		}
	}
	if b.VerifyOnly {
		return nil // AMQP has no way to ask about a binding
	}
	for _, binding := range b.Topology.Bindings {
		if err := ch.QueueBind(binding.Queue, binding.Key, binding.Exchange, false, nil); err != nil {
			return explain(err, "binding of "+binding.Queue+" to "+binding.Exchange, "")
		}
	}
	return nil
}

func declareExchange(ch *amqp.Channel, e Exchange, verifyOnly bool) error {
	declare := ch.ExchangeDeclare
	if verifyOnly || e.Foreign {
		declare = ch.ExchangeDeclarePassive
	}
	err := declare(e.Name, e.Kind, true, false, false, false, e.Arguments)
	return explain(err, "exchange "+e.Name, "Choose another WEBHOOKS_NAMESPACE (a route can bind to this exchange "+
		"with WEBHOOKS_ROUTE_<NAME>_EXCHANGE), or delete the exchange once nothing uses it")
}

func declareQueue(ch *amqp.Channel, q Queue, verifyOnly bool) error {
	declare := ch.QueueDeclare
	if verifyOnly || q.Foreign {
		declare = ch.QueueDeclarePassive
	}
	_, err := declare(q.Name, true, false, false, false, q.Arguments)
	return explain(err, "queue "+q.Name, "Arguments cannot change in place: stop the route's workers and run "+
		"`webhooks topology migrate --route "+q.Route+"`, which keeps the queue's messages")
}

// RefusedError is an answer from the broker that only a person can change, so that trying again is pointless.
type RefusedError struct{ Advice string }

func (e *RefusedError) Error() string { return e.Advice }

var (
	unreachable  = regexp.MustCompile(`is down or inaccessible|timeout|stopped by supervisor|crashed`)
	inequivalent = regexp.MustCompile(`inequivalent arg '([^']+)'.*: received (.+?) but current is (.+)`)
	typedValue   = regexp.MustCompile(`^the value ('.*') of type '\w+'$`)
)

// explain turns the broker's reply about an object into advice. The remedy is for a mismatch of arguments.
func explain(err error, object, remedy string) error {
	reply, ok := errors.AsType[*amqp.Error](err)
	switch {
	case err == nil:
		return nil
	case ok && inequivalent.MatchString(reply.Reason):
		name, has, needs, _ := Mismatch(reply)
		return &RefusedError{fmt.Sprintf("%s exists with %s = %s, but this worker needs %s. %s. Nothing was deleted",
			object, name, has, needs, remedy)}
	case ok && reply.Code == amqp.NotFound && !unreachable.MatchString(reply.Reason):
		return &RefusedError{fmt.Sprintf("%s: %s. Create it first; `webhooks topology apply` declares all of ours",
			object, reply.Reason)}
	case ok && (reply.Code == amqp.AccessRefused || reply.Code == amqp.PreconditionFailed):
		return &RefusedError{object + ": " + reply.Reason}
	}
	return fmt.Errorf("%s: %w", object, err)
}

// Mismatch reads the broker's refusal to declare something that exists with other arguments.
func Mismatch(reply *amqp.Error) (argument, has, needs string, ok bool) {
	m := inequivalent.FindStringSubmatch(reply.Reason)
	if m == nil {
		return "", "", "", false
	}
	return m[1], typedValue.ReplaceAllString(m[3], "$1"), typedValue.ReplaceAllString(m[2], "$1"), true
}

// ReplyCode returns the AMQP reply code in err, or zero.
func ReplyCode(err error) int {
	if reply, ok := errors.AsType[*amqp.Error](err); ok {
		return reply.Code
	}
	return 0
}
