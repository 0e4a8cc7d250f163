package webhook

import (
	"fmt"
	"regexp"
	"time"
)

const (
	maxConcurrency = 10_000
	maxPrefetch    = 65_535 // AMQP counts it in 16 bits
	maxTimeout     = 20 * time.Minute

	// maxBacklog is how long prefetched events may need to get their turn. The broker takes back whatever stays
	// unacknowledged for 30 minutes.
	maxBacklog = 25 * time.Minute

	// orderedHold is how many events may wait behind their key's first before a lane pauses.
	orderedHold = 2000
)

// MaxLanes is the most lanes that a route may have.
const MaxLanes = 64

// Unrouted names the queue of events that matched no route, so no route can take the name.
const Unrouted = "unrouted"

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// CheckName reports whether a route or a source may have this name, which becomes part of queue and variable names.
func CheckName(name string) error {
	switch {
	case !namePattern.MatchString(name):
		return fmt.Errorf("the name %q must start with a letter and have at most 64 lower-case letters, digits "+
			"and underscores", name)
	case name == Unrouted || name == "none" || name == "all":
		return fmt.Errorf("the name %q is reserved", name)
	}
	return nil
}

// Problems returns what is wrong with the policy, by the last part of each variable's name.
func (p Policy) Problems() map[string]error {
	problems := map[string]error{}
	check := func(name string, err error) {
		if err != nil {
			problems[name] = err
		}
	}
	if len(p.Match) == 0 && p.Queue == "" {
		check("MATCH", fmt.Errorf("is required: a topic pattern such as %q", "stripe.#"))
	}
	check("MATCH", p.Match.check())
	check("RETRY", p.Retry.check())
	check("ID_FROM", p.IDFrom.check())
	check("ORDER_BY", p.OrderBy.check())
	check("TIMEOUT", between(p.Timeout, time.Millisecond, maxTimeout))
	check("CONCURRENCY", between(p.Concurrency, 1, maxConcurrency))
	check("PREFETCH", between(p.Prefetch, 0, maxPrefetch))
	check("LANES", between(p.Lanes, 1, MaxLanes))
	if p.Rate != 0 && !(p.Rate.PerSecond()*maxTimeout.Seconds() >= 1) {
		check("RATE", fmt.Errorf("must allow a call every %v, or the broker's acknowledgement timeout fires first",
			maxTimeout))
	}
	if p.Lanes > 1 && !p.Ordered() {
		check("LANES", fmt.Errorf("is %d, but only a route with ORDER_BY has lanes", p.Lanes))
	}
	if p.Ordered() && p.Queue != "" {
		check("QUEUE", fmt.Errorf("cannot go with ORDER_BY: the other consumers of %q would break the order", p.Queue))
	}
	return problems
}

func between[T int | time.Duration](value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("is %v, and must be from %v to %v", value, least, most)
	}
	return nil
}

// Window returns the prefetch to ask the broker for: enough to keep every slot busy, but no more than the route can
// work through before the broker's acknowledgement timeout.
func (p Policy) Window() int {
	window := p.Prefetch
	if window == 0 {
		window = min(4*p.Concurrency, max(3*p.Concurrency, 256))
		if p.Ordered() {
			window += orderedHold
		}
	}
	if !p.Ordered() { // an ordered route holds events on purpose, and keeps their budgets in the store
		window = min(window, p.Concurrency*int(maxBacklog/p.Timeout))
	}
	if p.Rate > 0 && !p.Ordered() {
		window = int(min(float64(window), p.Rate.PerSecond()*(maxBacklog-p.Timeout).Seconds()))
	}
	return min(max(window, 1), maxPrefetch)
}
