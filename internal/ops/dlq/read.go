package dlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

// ErrBusy means that someone is reading the dead letters, which hides them from everyone else.
var ErrBusy = errors.New("the dead letters are being read")

// errEnough, from a visit, ends a reading early and is no failure.
var errEnough = errors.New("enough")

// Each visits the routes' dead letters that match, in the order in which they were parked, and changes nothing. Nobody
// else can read a route meanwhile, so visit should be quick.
func (c *Client) Each(ctx context.Context, routes []string, filter Filter, visit func(*Letter) error) error {
	search := &search{Filter: filter}
	for _, route := range routes {
		err := c.read(ctx, route, func(r *reading) error { return r.each(ctx, search.visiting(visit)) })
		if err != nil || search.full() {
			return err
		}
	}
	return nil
}

// search is a filter in use, which counts towards its limit.
type search struct {
	Filter
	found int
}

func (s *search) full() bool { return s.Limit > 0 && s.found == s.Limit }

// visiting returns a visit that passes on only the letters that match.
func (s *search) visiting(visit func(*Letter) error) func(*Letter) error {
	return func(l *Letter) error {
		if !s.Match(l) {
			return nil
		}
		s.found++
		if err := visit(l); err != nil || !s.full() {
			return err
		}
		return errEnough
	}
}

// queues returns where the route's dead letters are, the older ones first.
func (c *Client) queues(route string) []string {
	names := c.Broker.Names(route)
	if route == webhook.Unrouted {
		return []string{names.DLQ(), names.Queue()}
	}
	return []string{names.DLQ()}
}

// read waits its turn, holds the route's dead letters while fn runs, and then hands back all that fn has not removed.
func (c *Client) read(ctx context.Context, route string, fn func(*reading) error) error {
	unlock, err := c.lock(ctx, route)
	if err != nil {
		return err
	}
	defer unlock()
	return c.scan(ctx, route, c.queues(route), fn)
}

func (c *Client) tryLock(ctx context.Context, route string) (unlock func(), err error) {
	unlock, err = c.Conn.TryLock(ctx, c.Broker.Names(route).ReadLock())
	if errors.Is(err, rabbit.ErrLocked) {
		return nil, ErrBusy
	}
	return unlock, err
}

func (c *Client) lock(ctx context.Context, route string) (unlock func(), err error) {
	const tellAfter, pause = time.Second, 100 * time.Millisecond
	for began, told := time.Now(), c.Waiting == nil; ; {
		unlock, err := c.tryLock(ctx, route)
		if !errors.Is(err, ErrBusy) {
			return unlock, err
		}
		if !told && time.Since(began) > tellAfter {
			told = true
			c.Waiting(route)
		}
		if wait.For(ctx, pause) != nil {
			return nil, fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
		}
	}
}

// reading is one pass over a route's dead letters, under its lock.
type reading struct {
	client *Client
	route  string
	queues []string
	scans  []*queues.Scan // one for each queue
	size   int            // how many letters they hold
}

// scan is [Client.read] for a caller that has the lock.
func (c *Client) scan(ctx context.Context, route string, names []string, fn func(*reading) error) (err error) {
	r := &reading{client: c, route: route, queues: names}
	defer func() {
		for _, scan := range r.scans {
			err = errors.Join(err, scan.Close())
		}
	}()
	for _, queue := range names {
		scan, err := queues.NewScan(ctx, c.Conn, queue)
		if err != nil {
			return err
		}
		r.scans, r.size = append(r.scans, scan), r.size+scan.Len()
	}
	return fn(r)
}

func (r *reading) each(ctx context.Context, visit func(*Letter) error) error {
	for i, queue := range r.queues {
		for m, err := range r.scans[i].All(ctx) {
			if err == nil {
				err = visit(r.client.describe(r.route, queue, m))
			}
			if errors.Is(err, errEnough) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}
