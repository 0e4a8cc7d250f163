package topology

import (
	"context"
	"slices"

	"example.com/webhooks/internal/ops/queues"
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
	return m.unbind(ctx, unbind)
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
	return m.complete(ctx, m.wanted(routes...))
}

// complete declares the topology, but leaves alone what is right already, perhaps through a policy.
func (m *Manager) complete(ctx context.Context, t rabbit.Topology) error {
	lacking := rabbit.Topology{Bindings: t.Bindings}
	for _, e := range t.Exchanges {
		if c, err := m.compareExchange(ctx, e); err != nil || c != (queues.Comparison{Exists: true}) {
			lacking.Exchanges = append(lacking.Exchanges, e) // declaring it explains whatever is wrong
		}
	}
	for _, q := range t.Queues {
		if c, err := m.compareQueue(ctx, q); err != nil || c != (queues.Comparison{Exists: true}) {
			lacking.Queues = append(lacking.Queues, q)
		}
	}
	return m.declare(ctx, lacking)
}
