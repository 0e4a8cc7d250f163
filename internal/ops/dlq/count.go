package dlq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/webhook"
)

// Count returns how many dead letters the route has, or [ErrBusy]. It is cheap, and takes no lock: a quorum queue
// counts whoever holds one of its messages as a consumer, in the same answer as its depth.
func (c *Client) Count(ctx context.Context, route string) (count int, err error) {
	for _, queue := range c.queues(route) {
		switch state, err := c.Conn.Inspect(ctx, queue); {
		case err != nil:
			return 0, err
		case !state.Exists:
			return 0, fmt.Errorf("%w %s", queues.ErrNoQueue, queue)
		case state.Consumers > 0:
			return 0, ErrBusy
		default:
			count += state.Ready
		}
	}
	return count, nil
}

// Backlog is a route's dead letters at a glance.
type Backlog struct {
	Count  int
	Oldest time.Time // zero when there are none, or none says when it came

	due time.Time // of the next look at Oldest
}

// Poll returns the route's backlog, given the last one that it returned, if any. When someone is reading, it returns
// that one again with [ErrBusy], and never waits.
//
// Looking at the head alone would move it to the back of what was read before, so finding the oldest can take a whole
// scan. Poll therefore looks again only when the count has fallen, or after a time that grows with the count.
func (c *Client) Poll(ctx context.Context, route string, last Backlog) (Backlog, error) {
	const trustFor, trustEach = time.Minute, 20 * time.Millisecond
	count, err := c.Count(ctx, route)
	switch {
	case err != nil:
		return last, err
	case count == 0:
		return Backlog{}, nil
	case count >= last.Count && time.Now().Before(last.due):
		last.Count = count
		return last, nil
	}
	oldest, err := c.oldest(ctx, route)
	if err != nil {
		return last, err
	}
	return Backlog{count, oldest, time.Now().Add(trustFor + time.Duration(count)*trustEach)}, nil
}

// oldest returns when the route's oldest dead letter was parked, or [ErrBusy] at once.
func (c *Client) oldest(ctx context.Context, route string) (oldest time.Time, err error) {
	unlock, err := c.tryLock(ctx, route)
	if err != nil {
		return oldest, err
	}
	defer unlock()

	visit := func(l *Letter) error {
		if oldest = earlier(oldest, l.ParkedAt); !l.raw.Redelivered {
			return errEnough // nobody has read this far, so the rest are in order
		}
		return nil
	}
	for _, queue := range c.queues(route) {
		if err := c.scan(ctx, route, []string{queue}, func(r *reading) error { return r.each(ctx, visit) }); err != nil {
			return oldest, err
		}
	}
	return oldest, nil
}

// Routes returns the routes in Policies that the broker has, and then [webhook.Unrouted]. AMQP cannot list queues, so a
// route that only others know of must be asked for by name.
func (c *Client) Routes(ctx context.Context) (routes []string, err error) {
	for _, route := range append(slices.Sorted(maps.Keys(c.Policies)), webhook.Unrouted) {
		if state, err := c.Conn.Inspect(ctx, c.Broker.Names(route).DLQ()); err != nil {
			return nil, err
		} else if state.Exists {
			routes = append(routes, route)
		}
	}
	if len(routes) == 0 {
		return nil, fmt.Errorf("the broker has nothing in the namespace %q: check WEBHOOKS_NAMESPACE and the virtual host",
			c.Broker.Namespace)
	}
	return routes, nil
}
