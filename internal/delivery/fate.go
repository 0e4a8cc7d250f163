package delivery

import (
	"time"

	"example.com/webhooks/internal/webhook"
)

// Fate is what becomes of a delivery.
type Fate struct {
	Outcome webhook.Outcome
	Err     error         // why, when Retried or Parked
	Error   string        // Err as text that is safe to show: short, valid, and with secrets masked
	Took    time.Duration // the attempt's time, or zero when none ran

	Spent  int            // attempts used up
	Lane   int            // when Sorted
	Reason webhook.Reason // when Parked
	Wait   time.Duration  // when Retried or Deferred: until the next attempt
	Tier   time.Duration  // when Retried or Deferred: the retry tier that the copy goes to
}
