package gate

import "time"

// timerSlack is how late a timer may fire without slowing the pace. Without it, a high rate would never be reached.
const timerSlack = 10 * time.Millisecond

// pace spaces attempts evenly. Unlike a token bucket's, a turn can be given back after it has begun, which is when an
// event turns out to be a duplicate.
type pace struct {
	interval time.Duration
	next     time.Time // no attempt starts before this
}

func newPace(perSecond float64) pace {
	if perSecond == 0 {
		return pace{}
	}
	return pace{interval: time.Duration(float64(time.Second) / perSecond)}
}

// take uses the turn, for an event that has been waiting since the given time.
func (p *pace) take(waitingSince, now time.Time) {
	turn := waitingSince
	if p.next.After(turn) && !p.next.After(now) {
		turn = p.next
	}
	if now.Sub(turn) > timerSlack {
		turn = now
	}
	p.next = turn.Add(p.interval)
}

func (p *pace) refund() { p.next = p.next.Add(-p.interval) }
