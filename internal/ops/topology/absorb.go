package topology

import (
	"context"
	"fmt"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/webhook"
)

// Absorb moves the events that wait in any queue to the end of the route's work queue, or of its DLQ if they are
// parked. The route's workers may run meanwhile. The source keeps its bindings, and is not deleted.
func (m *Manager) Absorb(ctx context.Context, route webhook.Route, from string, parked bool) error {
	names := m.Broker.Names(route.Name)
	move := queues.Move{From: from, To: names.Queue(), Names: names, Policy: webhook.DefaultPolicy()}
	if parked {
		move.To = names.DLQ()
	}
	if owner := m.routeOf(from); owner != "" {
		if owner == route.Name && !names.IsTier(from) {
			return fmt.Errorf("%s is one of the route's own queues; `webhooks dlq replay` runs parked events again", from)
		}
		move.Names = m.Broker.Names(owner) // its death records tell an event's first routing key
		unlock, err := m.lockReaders(ctx, move.Names)
		if err != nil {
			return err
		}
		defer unlock()
	}
	source, err := m.Conn.Inspect(ctx, from)
	if err != nil {
		return err
	}
	if !source.Exists {
		return fmt.Errorf("the broker has no queue %s", from)
	}
	if err := m.requireIdle(ctx, from); err != nil {
		return err
	}
	if err := m.declareRoutes(ctx, route); err != nil {
		return err
	}
	moved, err := m.empty(ctx, move)
	m.report(Moved, "queue "+from, "%d events to %s", moved, move.To)
	return err
}

// maxPasses ends the emptying of a queue that something keeps filling.
const maxPasses = 20

// empty moves events until the queue stays empty.
func (m *Manager) empty(ctx context.Context, move queues.Move) (total int, err error) {
	for pass := range maxPasses {
		moved, err := queues.Transfer(ctx, m.Conn, move)
		total += moved
		if err != nil || moved == 0 && pass > 0 {
			return total, err
		}
		if err := settle(ctx); err != nil {
			return total, err
		}
	}
	return total, fmt.Errorf("events keep arriving in %s, through a binding that the settings do not name or by the "+
		"queue's name: remove that binding, or stop that producer", move.From)
}
