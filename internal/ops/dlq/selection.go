package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/webhooks/internal/webhook"
)

// ErrSeveralRoutes means that the events to replay are parked on more than one route.
var ErrSeveralRoutes = errors.New("that matches events of several routes")

// Selection is the dead letters that a replay or a purge will touch. It holds nothing on the broker, so a question may
// go unanswered for hours. One replay or purge uses it up.
type Selection struct {
	Stats
	Route   string
	Skipped int // those that a replay leaves as unmatched

	filter    Filter
	remaining fingerprintCounts // not yet dealt with; nil for [Matching]
}

// Matching selects whatever matches when a purge runs. That saves a reading where nobody needs the counts first.
func Matching(route string, filter Filter) *Selection {
	return &Selection{Route: route, filter: filter}
}

// SelectForPurge fixes which of the route's dead letters match now.
func (c *Client) SelectForPurge(ctx context.Context, route string, filter Filter) (*Selection, error) {
	return c.selectNow(ctx, []string{route}, filter, func(*Letter) bool { return false })
}

// SelectForReplay does the same, but see [Filter.SparesFromReplay]. The letters must all be in one of the routes.
func (c *Client) SelectForReplay(ctx context.Context, filter Filter, routes ...string) (*Selection, error) {
	return c.selectNow(ctx, routes, filter, filter.SparesFromReplay)
}

// SparesFromReplay reports whether the route's MATCH does not cover the event, and the filter names neither it nor its
// reason. A replay goes straight to the work queue, and so would run the handler on it.
func (f Filter) SparesFromReplay(l *Letter) bool {
	return l.Reason == webhook.Unmatched && len(f.IDs) == 0 && !slices.Contains(f.Reasons, webhook.Unmatched)
}

func (c *Client) selectNow(
	ctx context.Context, routes []string, f Filter, skip func(*Letter) bool,
) (*Selection, error) {
	s := &Selection{Route: routes[0], filter: f, remaining: fingerprintCounts{}}
	f.Limit = 0 // what is skipped must not count towards it
	return s, c.Each(ctx, routes, f, func(l *Letter) error {
		if skip(l) {
			s.Skipped++
			return nil
		}
		if s.Total > 0 && l.Route != s.Route {
			return fmt.Errorf("%w, such as %s and %s", ErrSeveralRoutes, s.Route, l.Route)
		}
		s.Route = l.Route
		s.remaining[l.fingerprint()]++
		if err := s.Add(l); s.Total != s.filter.Limit {
			return err
		}
		return errEnough
	})
}

// each visits the selected letters that are still there. Unless visit fails, a letter then counts as dealt with.
func (s *Selection) each(ctx context.Context, r *reading, visit func(*Letter) error) error {
	switch {
	case s.remaining == nil:
		search := newSearch(s.filter, visit)
		return cmp.Or(r.each(ctx, search.visit), search.checkFields())
	case len(s.remaining) == 0:
		return nil
	}
	return r.each(ctx, func(l *Letter) error {
		key := l.fingerprint()
		if s.remaining[key] == 0 || !s.filter.Match(l) {
			return nil
		}
		if err := visit(l); err != nil {
			return err
		}
		if s.remaining[key]--; s.remaining[key] == 0 {
			delete(s.remaining, key)
		}
		if len(s.remaining) == 0 {
			return errEnough
		}
		return nil
	})
}
