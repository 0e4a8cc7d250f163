package middleware

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

var names = rabbit.Names{Namespace: "w", Route: "billing"}

func TestBudget(t *testing.T) {
	t.Parallel()
	tier := delivery.Death{Queue: "w.billing.retry.10s", Reason: "expired", Count: 1}
	otherRoute := delivery.Death{Queue: "w.billing2.retry.10s", Reason: "expired", Count: 3}
	theirs := delivery.Death{Queue: "theirs", Reason: "rejected", Count: 9}
	limit := delivery.Death{Queue: "w.billing", Reason: "delivery_limit", Count: 1}
	for name, tc := range map[string]struct {
		deaths  []delivery.Death
		spent   string
		attempt int
	}{
		"new":                              {attempt: 1},
		"back from a tier":                 {deaths: []delivery.Death{tier}, spent: "0", attempt: 2},
		"the header carries the rest":      {deaths: []delivery.Death{tier}, spent: "3", attempt: 5},
		"moved back by hand":               {spent: "3", attempt: 1},
		"a header that is no count":        {deaths: []delivery.Death{tier}, spent: "-7", attempt: 2},
		"another route's tier":             {deaths: []delivery.Death{otherRoute}, attempt: 1},
		"another system's deaths":          {deaths: []delivery.Death{tier, theirs}, attempt: 2},
		"parked by the broker, moved back": {deaths: []delivery.Death{limit, tier}, spent: "3", attempt: 1},
	} {
		msg, d := event(t.Context(), "1", "")
		d.Deaths, msg.Metadata[webhook.HeaderSpent] = tc.deaths, tc.spent
		require.NoError(t, through(Budget(names), msg, returning(nil)))
		assert.Equal(t, tc.attempt, d.Attempt, name)
	}
}

func TestBudgetTrustsOnlyANotBeforeThatWeCouldHaveWritten(t *testing.T) {
	t.Parallel()
	for wait, trusted := range map[time.Duration]bool{time.Hour: true, 1000 * time.Hour: false} {
		msg, d := event(t.Context(), "1", "")
		d.Deaths = []delivery.Death{{Queue: names.Tier(time.Second), Reason: "expired", Count: 1}}
		msg.Metadata[webhook.HeaderNotBefore] = time.Now().Add(wait).Format(time.RFC3339)
		require.NoError(t, through(Budget(names), msg, returning(nil)))
		assert.Equal(t, trusted, !d.NotBefore.IsZero())
	}
}
