package topology

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// Source is a queue whose events are to join a route.
type Source struct {
	Queue  string
	Parked bool // they go to the route's DLQ, not to its work queue
	DryRun bool // they are only counted
}

// MoveInto moves those of the source's events that the route's MATCH covers to the end of the route's queue, and
// returns their number. The others stay, and so do the source and its bindings. The route's workers may run meanwhile.
func (m *Manager) MoveInto(ctx context.Context, route webhook.Route, from Source) (int, error) {
	names, owner := m.Broker.Names(route.Name), m.Broker.Names(cmp.Or(m.routeOf(from.Queue), route.Name))
	if m.routeOf(from.Queue) == route.Name && !names.IsTier(from.Queue) {
		return 0, fmt.Errorf("%s is one of the route's own queues; `webhooks dlq replay` reruns parked events", from.Queue)
	}
	unlock, err := m.lockReaders(ctx, owner)
	if err != nil {
		return 0, err
	}
	defer unlock()
	if err := m.requireIdle(ctx, from.Queue); err != nil {
		return 0, err
	}
	if !from.DryRun {
		if err := m.declareRoutes(ctx, route); err != nil {
			return 0, err
		}
	}

	target := names.Queue()
	if from.Parked {
		target = names.DLQ()
	}
	matching, others := typeCounts{}, typeCounts{}
	moved, err := m.mover(owner, func(original *queues.Message) (rabbit.Outgoing, bool) {
		key, matches := matchingKey(route.Match, owner, original)
		if !matches {
			others[key]++
			return rabbit.Outgoing{}, false
		}
		matching[key]++
		return copyTo(target, key, original), !from.DryRun
	}).MoveAll(ctx, from.Queue)

	if from.DryRun {
		moved = matching.total()
		m.report(Selected, "queue "+from.Queue, "%d of %d events would go to %s", moved, moved+others.total(), target)
		m.reportTypes(Selected, matching, "match")
	} else if moved > 0 || err == nil {
		m.report(Moved, "queue "+from.Queue, "%d events to %s", moved, target)
	}
	m.reportTypes(Kept, others, "are outside MATCH, and stay in "+from.Queue)
	if err == nil && moved == 0 && len(others) > 0 {
		err = fmt.Errorf("no event in %s has a routing key that MATCH (%v) covers", from.Queue, route.Match)
	}
	return moved, err
}

// matchingKey returns the event's routing key, and whether the patterns cover it. A route that only consumes the team's
// queue has no patterns, and takes everything. The team's own dead-lettering may have replaced the key, so the one from
// before that counts too.
func matchingKey(patterns webhook.Patterns, owner rabbit.Names, original *queues.Message) (string, bool) {
	d := owner.Describe(original)
	if len(patterns) == 0 || patterns.Match(d.RoutingKey) {
		return d.RoutingKey, true
	}
	if len(d.Deaths) > 0 {
		deaths, _ := original.Headers["x-death"].([]any)
		first, _ := deaths[len(deaths)-1].(rabbit.Arguments)
		if keys, _ := first["routing-keys"].([]any); len(keys) > 0 && !owner.Owns(rabbit.HeaderText(first["queue"])) {
			return rabbit.HeaderText(keys[0]), patterns.Match(rabbit.HeaderText(keys[0]))
		}
	}
	return d.RoutingKey, false
}

// typeCounts counts events by their routing key.
type typeCounts map[string]int

func (c typeCounts) total() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

// reportTypes names the most frequent types, and sums up the rest.
func (m *Manager) reportTypes(kind Kind, counts typeCounts, fate string) {
	const most = 20
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	rest := counts.total()
	for _, key := range keys[:min(len(keys), most)] {
		m.report(kind, fmt.Sprintf("type %q", key), "%d events %s", counts[key], fate)
		rest -= counts[key]
	}
	if rest > 0 {
		m.report(kind, fmt.Sprintf("%d more types", len(keys)-most), "%d events %s", rest, fate)
	}
}

func (m *Manager) mover(names rabbit.Names, to destination) queues.Mover {
	return queues.Mover{Conn: m.Conn, Renewer: queues.Renewer{Publisher: m.Publisher, Names: names, Log: m.Log}, Copy: to}
}

// copyTo returns a copy that keeps the event's routing key, attempts and parking reason.
func copyTo(queue, routingKey string, original *queues.Message) rabbit.Outgoing {
	msg := queues.Restore(original)
	msg.Headers[webhook.HeaderRoutingKey] = routingKey
	return rabbit.Outgoing{Key: queue, Message: msg}
}
