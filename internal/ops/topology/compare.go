package topology

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/rabbit"
)

type declaration = func(*amqp.Channel) error

// compareQueue finds whether the queue on the broker [Matches], is [Missing] or [Outdated], or [Differs].
func (m *Manager) compareQueue(ctx context.Context, q rabbit.Queue) (Finding, error) {
	with := func(arguments rabbit.Arguments) declaration {
		return rabbit.Queue{Name: q.Name, Arguments: arguments}.Declare
	}
	fixed, _ := splitPolicy(q.Arguments)
	f, err := m.compare(ctx, "queue "+q.Name, rabbit.Queue{Name: q.Name, Foreign: true}.Declare, q.Declare, with(fixed))
	if f.Kind == Differs && q.Earlier != nil && m.Conn.Ask(ctx, f.Object, with(q.Earlier)) == nil {
		f.Kind, f.Detail = Outdated, "it works, but would drop its oldest events if a policy limited its length"
	}
	return f, err
}

func (m *Manager) compareExchange(ctx context.Context, e rabbit.Exchange) (Finding, error) {
	return m.compare(ctx, "exchange "+e.Name, rabbit.Exchange{Name: e.Name, Foreign: true}.Declare, e.Declare,
		rabbit.Exchange{Name: e.Name, Kind: e.Kind}.Declare)
}

// compare changes nothing: it declares only an object that exists, which the broker either ignores or refuses. Where
// workers may not declare, the object may also be bare, and leave its arguments to a policy.
func (m *Manager) compare(ctx context.Context, object string, exists, wanted, bare declaration) (Finding, error) {
	err := m.Conn.Ask(ctx, object, exists)
	if err == nil {
		err = m.Conn.Ask(ctx, object, wanted)
	}
	switch difference := rabbit.Difference(err); {
	case rabbit.NoSuchQueue(err):
		return Finding{Kind: Missing, Object: object}, nil
	case rabbit.ReplyCode(err) == amqp.AccessRefused:
		return Finding{Unchecked, object, "not permitted: " + err.Error()}, nil
	case difference == "":
		return Finding{Kind: Matches, Object: object}, err
	case !m.Broker.Declare && m.Conn.Ask(ctx, object, bare) == nil:
		return Finding{Kind: Matches, Object: object}, nil
	default:
		return Finding{Differs, object, difference}, nil
	}
}
