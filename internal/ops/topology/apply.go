package topology

import (
	"context"
	"slices"

	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// Apply declares what the routes need. Then, so that no event falls between the two, it removes the given bindings
// and the stale ones.
func (m *Manager) Apply(ctx context.Context, routes []webhook.Route, unbind []rabbit.Binding) error {
	found, err := m.list(ctx)
	if err != nil {
		return err
	}
	if err := m.declareRoutes(ctx, routes...); err != nil {
		return err
	}
	t := m.wanted(routes...)
	m.report(Declared, "namespace "+m.Broker.Namespace, "%d exchanges, %d queues and %d bindings are in place",
		len(t.Exchanges), len(t.Queues), len(t.Bindings))

	for _, route := range routes {
		stale, _ := m.extraBindings(found, route)
		stale = slices.DeleteFunc(stale, func(b rabbit.Binding) bool { return slices.Contains(unbind, b) })
		unbind = append(unbind, stale...)
	}
	if found == nil && len(unbind) == 0 {
		m.report(Unchecked, "stale bindings", "set WEBHOOKS_MANAGEMENT_URL, or name them with --route and --unbind")
	}
	return m.unbindAndReport(ctx, unbind)
}

// declareRoutes first makes the checks that a worker makes before it declares them.
func (m *Manager) declareRoutes(ctx context.Context, routes ...webhook.Route) error {
	for _, route := range withUnrouted(routes) {
		names := m.Broker.Names(route.Name)
		if err := m.Conn.CheckMigration(ctx, names); err != nil {
			return err
		}
		if err := m.Conn.CheckLanes(ctx, names, route.Policy); err != nil {
			return err
		}
	}
	return m.declareMissing(ctx, m.wanted(routes...))
}

// declareMissing declares the topology, but leaves alone what is right already, perhaps through a policy.
// Declaring the rest brings out whatever is wrong with it.
func (m *Manager) declareMissing(ctx context.Context, t rabbit.Topology) error {
	right := func(f Finding, err error) bool { return err == nil && f.Kind == Matches }
	t.Exchanges = slices.DeleteFunc(t.Exchanges, func(e rabbit.Exchange) bool { return right(m.compareExchange(ctx, e)) })
	t.Queues = slices.DeleteFunc(t.Queues, func(q rabbit.Queue) bool { return right(m.compareQueue(ctx, q)) })
	return m.Conn.Declare(ctx, t)
}
