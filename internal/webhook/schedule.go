package webhook

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/webhooks/internal/parse"
)

const maxWait = 30 * 24 * time.Hour

// Schedule is the waits between an event's attempts: 10s,1m,5m means four attempts.
type Schedule []time.Duration

// Tiers returns the distinct waits, shortest first. Each has a queue.
func (s Schedule) Tiers() []time.Duration {
	return slices.Compact(slices.Sorted(slices.Values(s)))
}

// TierFor returns the longest tier that fits in wait, else the shortest. The schedule must not be empty.
func (s Schedule) TierFor(wait time.Duration) time.Duration {
	best := slices.Min(s)
	for _, tier := range s {
		if tier <= wait {
			best = max(best, tier)
		}
	}
	return best
}

// UnmarshalText reads a comma list of durations, or "none".
func (s *Schedule) UnmarshalText(text []byte) error {
	*s = Schedule{}
	items := parse.List(strings.ToLower(string(text)))
	if slices.Equal(items, []string{"none"}) {
		return nil
	}
	if len(items) == 0 {
		return errors.New(`has no waits: write a list such as 10s,1m,5m, or "none" for a single attempt`)
	}
	for _, item := range items {
		wait, err := parse.Duration(item)
		if err != nil {
			return err
		}
		*s = append(*s, wait)
	}
	return s.check()
}

func (s Schedule) String() string {
	if len(s) == 0 {
		return "none"
	}
	waits := make([]string, len(s))
	for i, wait := range s {
		waits[i] = FormatWait(wait)
	}
	return strings.Join(waits, ",")
}

func (s Schedule) check() error {
	for _, wait := range s {
		if wait < time.Millisecond || wait > maxWait || wait%time.Millisecond != 0 {
			return fmt.Errorf("the wait %v must be whole milliseconds, from 1ms to %s", wait, FormatWait(maxWait))
		}
	}
	return nil
}

// FormatWait writes a wait in the largest unit that divides it, such as 90s or 2h. Queue names are made of it, so
// a day must stay 24h: under another name, the events that wait in that queue would be left behind.
func FormatWait(wait time.Duration) string {
	switch {
	case wait%time.Hour == 0:
		return fmt.Sprintf("%dh", wait/time.Hour)
	case wait%time.Minute == 0:
		return fmt.Sprintf("%dm", wait/time.Minute)
	case wait%time.Second == 0:
		return fmt.Sprintf("%ds", wait/time.Second)
	}
	return fmt.Sprintf("%dms", wait.Milliseconds())
}
