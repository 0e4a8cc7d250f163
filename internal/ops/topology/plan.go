package topology

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// Plan reports how the broker differs from what the routes need, and what it could not check. It changes nothing.
func (m *Manager) Plan(ctx context.Context, routes []webhook.Route) (differences int, err error) {
	counting := *m
	counting.Report = func(f Finding) {
		m.Report(f)
		if f.Kind != Unchecked {
			differences++
		}
	}
	if err = counting.plan(ctx, routes); err == nil && differences == 0 {
		m.report(Matches, "namespace "+m.Broker.Namespace, "no difference from the settings")
	}
	return differences, err
}

func (m *Manager) plan(ctx context.Context, routes []webhook.Route) error {
	t := m.wanted(routes...)
	found, err := m.list(ctx)
	if err != nil {
		return err
	}
	for _, e := range t.Exchanges {
		c, err := m.compareExchange(ctx, e)
		if err := m.judge("exchange "+e.Name, e.Foreign, c, err, "choose another WEBHOOKS_NAMESPACE"); err != nil {
			return err
		}
	}
	for _, q := range t.Queues {
		c, err := m.compareQueue(ctx, q)
		if err := m.judge("queue "+q.Name, q.Foreign, c, err, migrateAdvice(q.Route)); err != nil {
			return err
		}
	}
	for _, route := range withUnrouted(routes) {
		if err := m.planRoute(ctx, route); err != nil {
			return err
		}
	}

	if !m.Broker.Declare {
		m.report(Unchecked, "policies", "with WEBHOOKS_DECLARE=false, arguments that a policy can set may be absent")
	}
	if found == nil {
		m.report(Unchecked, "bindings and leftover queues", "AMQP cannot list them; set WEBHOOKS_MANAGEMENT_URL")
		return nil
	}
	m.planBindings(found, t, routes)
	return m.planLeftovers(ctx, found)
}

func migrateAdvice(route string) string {
	return "stop the route's workers and run `webhooks topology migrate --route " + route + "`"
}

// compareQueue also accepts, where workers may not declare, a queue that leaves its arguments to a policy.
func (m *Manager) compareQueue(ctx context.Context, q rabbit.Queue) (queues.Comparison, error) {
	c, err := queues.CompareQueue(ctx, m.Conn, q)
	if err != nil || c.Difference == "" || m.Broker.Declare {
		return c, err
	}
	q.Arguments, _ = splitPolicy(q.Arguments)
	if bare, err := queues.CompareQueue(ctx, m.Conn, q); err != nil || bare.Difference == "" {
		return bare, err
	}
	return c, nil
}

func (m *Manager) compareExchange(ctx context.Context, e rabbit.Exchange) (queues.Comparison, error) {
	c, err := queues.CompareExchange(ctx, m.Conn, e)
	if err != nil || c.Difference == "" || m.Broker.Declare {
		return c, err
	}
	e.Arguments, _ = splitPolicy(e.Arguments)
	return queues.CompareExchange(ctx, m.Conn, e)
}

func (m *Manager) judge(object string, foreign bool, c queues.Comparison, err error, remedy string) error {
	switch {
	case errors.Is(err, queues.ErrNotPermitted):
		m.report(Unchecked, object, "%v", err)
	case err != nil:
		return err
	case !c.Exists && foreign:
		m.report(Missing, object, "it is yours, so nothing here declares it")
	case !c.Exists:
		m.report(Missing, object, "")
	case c.Difference != "":
		m.report(Differs, object, "%s; %s", c.Difference, remedy)
	}
	return nil
}

func (m *Manager) planRoute(ctx context.Context, route webhook.Route) error {
	names := m.Broker.Names(route.Name)
	for _, check := range []struct {
		kind Kind
		err  error
	}{
		{Migrating, m.Conn.CheckMigration(ctx, names)},
		{Differs, m.Conn.CheckLanes(ctx, names, route.Policy)},
	} {
		if refusal, ok := errors.AsType[*rabbit.RefusedError](check.err); ok {
			m.report(check.kind, "route "+route.Name, "%v", refusal)
		} else if check.err != nil {
			return check.err
		}
	}
	return nil
}

func (m *Manager) planBindings(found *inventory, t rabbit.Topology, routes []webhook.Route) {
	for _, b := range t.Bindings {
		// The bindings of a missing queue go without saying.
		if slices.Contains(found.queues, b.Queue) && !slices.Contains(found.bindings, b) {
			m.report(Missing, describe(b), "")
		}
	}
	for _, route := range routes {
		stale, others := m.extraBindings(found, route)
		for _, b := range stale {
			m.report(Stale, describe(b), "`webhooks topology apply` removes it")
		}
		for _, b := range others {
			m.report(Leftover, describe(b), "its events reach the handler; to remove it, run "+
				"`webhooks topology apply --route %s --exchange %s --unbind '%s'`", route.Name, b.Exchange, b.Key)
		}
	}
}

// extraBindings returns the work queue's bindings that the settings do not call for. Those to the route's exchange are
// stale. The others may be someone's deliberate work.
func (m *Manager) extraBindings(found *inventory, route webhook.Route) (stale, others []rabbit.Binding) {
	if found == nil {
		return nil, nil
	}
	names := m.Broker.Names(route.Name)
	wanted := m.wanted(route).Bindings
	for _, b := range bindingsOf(found.bindings, names.Queue()) {
		switch {
		case slices.Contains(wanted, b), b.Exchange == names.Queue()+switchSuffix:
		case b.Exchange == cmp.Or(route.Exchange, names.Exchange()):
			stale = append(stale, b)
		default:
			others = append(others, b)
		}
	}
	return stale, others
}

// leftovers returns the queues that are named like ours, and that no route in the settings has.
func (m *Manager) leftovers(found *inventory) []string {
	wanted := m.wanted(m.Defined...).Queues
	return slices.DeleteFunc(slices.Sorted(slices.Values(found.queues)), func(queue string) bool {
		return m.routeOf(queue) == "" || slices.ContainsFunc(wanted, func(q rabbit.Queue) bool { return q.Name == queue })
	})
}

func (m *Manager) planLeftovers(ctx context.Context, found *inventory) error {
	for _, queue := range m.leftovers(found) {
		state, err := m.Conn.Inspect(ctx, queue)
		if err != nil {
			return err
		}
		route := m.routeOf(queue)
		advice := migrateAdvice(route)
		switch {
		case !m.defines(route):
			advice = "its route is not in these settings; if it is gone, run `webhooks topology retire " + route + "`"
		case m.Broker.Names(route).IsTier(queue):
			advice = "it is of an earlier schedule; its events still come back, and it may be deleted once they have"
		}
		m.report(Leftover, "queue "+queue, "%d waiting; %s", state.Ready, advice)
	}
	return nil
}
