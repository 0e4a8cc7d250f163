package gate

import (
	"slices"
	"time"
)

// A crash suspect runs with nothing else running in the process, so that a crash can be blamed on it. Each suspect
// gets a round of isolation:
//
//  1. The attempts that were running drain. Meanwhile a quick route goes on, once its own have drained.
//  2. Nothing starts, until nothing runs.
//  3. The suspect runs.
//  4. The others have the process for as long as the round took, or until they have nothing to do.

const (
	// slowAttempt tells the routes that may go on in step 1 from those that would then drag out step 2.
	slowAttempt = time.Second
	// quietTime is how long nothing must run for the others to count as having nothing to do.
	quietTime = 100 * time.Millisecond
)

type isolation struct {
	suspect  *Ticket // nil between rounds
	round    int
	began    time.Time
	deadline *time.Timer

	restUntil   time.Time // the end of step 4
	lastAttempt time.Time // when an attempt last ended
}

func (g *Gate) mayIsolate(now time.Time) bool {
	i := &g.isolation
	quiet := g.running == 0 && now.Sub(i.lastAttempt) >= quietTime
	return i.suspect == nil && (quiet || !now.Before(i.restUntil))
}

// nextChance returns when to ask mayIsolate again.
func (g *Gate) nextChance(now time.Time) time.Time {
	if rest := g.isolation.restUntil.Sub(now); rest > 0 {
		return now.Add(min(rest, quietTime))
	}
	return now.Add(quietTime)
}

// isolate begins a round.
func (g *Gate) isolate(suspect *Ticket, now time.Time) {
	i := &g.isolation
	i.suspect, i.began = suspect, now
	i.round++
	var longest time.Duration
	for _, r := range g.routes {
		r.draining, longest = r.running, max(longest, r.limits.Timeout)
	}
	// An attempt can outlast its timeout, waiting for room in the queue of a route that this round has stopped.
	round := i.round
	i.deadline = time.AfterFunc(3*longest+time.Minute, func() {
		defer suspect.lock()()
		if i.round == round {
			g.endIsolationOf(suspect)
		}
	})
	suspect.route.log.Warn("an event that was running at several crashes runs alone; other events wait for it")
	g.startSuspectIfAlone()
}

// closedTo reports whether the current round keeps a route from starting an attempt.
func (g *Gate) closedTo(r *Route) bool {
	if g.isolation.suspect == nil {
		return false
	}
	othersDrain := slices.ContainsFunc(g.routes, func(other *Route) bool { return other.draining > 0 })
	return r == g.isolation.suspect.route || r.slow || r.draining > 0 || !othersDrain
}

func (g *Gate) afterAttempt(t *Ticket, s *slot) {
	i := &g.isolation
	i.lastAttempt = time.Now()
	t.route.slow = i.lastAttempt.Sub(s.startedAt) > slowAttempt
	switch i.suspect {
	case nil:
	case t:
		g.endIsolationOf(t)
	default:
		if s.round < i.round {
			t.route.draining--
		}
		g.startSuspectIfAlone()
	}
}

func (g *Gate) startSuspectIfAlone() {
	if suspect := g.isolation.suspect; g.running == 0 {
		suspect.route.start(suspect, time.Now())
	}
}

// endIsolationOf ends the current round if it is this ticket's.
func (g *Gate) endIsolationOf(t *Ticket) {
	i, now := &g.isolation, time.Now()
	if i.suspect != t {
		return
	}
	i.deadline.Stop()
	i.suspect, i.lastAttempt, i.restUntil = nil, now, now.Add(max(now.Sub(i.began), time.Millisecond))
	for _, r := range g.routes {
		r.dispatch()
	}
}
