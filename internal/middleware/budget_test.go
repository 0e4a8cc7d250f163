package middleware

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

func TestTheBudgetIsReadFromXDeath(t *testing.T) {
	t.Parallel()
	tier := delivery.Death{Queue: "w.r.retry.10s", Reason: "expired", Count: 1}
	otherRoute := delivery.Death{Queue: "w.r2.retry.10s", Reason: "expired", Count: 3}
	theirs := delivery.Death{Queue: "theirs", Reason: "rejected", Count: 9}
	limit := delivery.Death{Queue: "w.r", Reason: "delivery_limit", Count: 1}
	spent := func(n string) message.Metadata { return message.Metadata{webhook.HeaderSpent: n} }
	carried := message.Metadata{webhook.HeaderCarried: "3"}
	for name, c := range map[string]struct {
		deaths  []delivery.Death
		header  message.Metadata
		attempt int
	}{
		"new":                              {nil, nil, 1},
		"back from a tier":                 {[]delivery.Death{tier}, spent("0"), 2},
		"back from a tier, uncharged":      {[]delivery.Death{tier}, spent("-1"), 1},
		"the header carries the rest":      {[]delivery.Death{tier}, spent("3"), 5},
		"moved back by hand":               {nil, spent("3"), 1},
		"moved aside by us":                {nil, carried, 4},
		"a header that is no count":        {[]delivery.Death{tier}, spent("-7"), 2},
		"another route's tier":             {[]delivery.Death{otherRoute}, nil, 1},
		"another system's deaths":          {[]delivery.Death{tier, theirs}, nil, 2},
		"parked by the broker, moved back": {[]delivery.Death{limit, tier}, spent("3"), 1},
		"moved aside, parked, moved back":  {[]delivery.Death{limit}, carried, 1},
	} {
		r := newRig(t, func(msg *message.Message) error {
			assert.Equal(t, c.attempt, webhook.EventOf(msg).Attempt, name)
			return nil
		})
		assert.True(t, r.deliver(event{Delivery: delivery.Delivery{Deaths: c.deaths}, header: c.header}).Ran)
	}
}

func TestAnEarlyArrivalHopsUnchargedUnlessWeCouldNotHaveWrittenItsTime(t *testing.T) {
	t.Parallel()
	for left, tier := range map[time.Duration]time.Duration{
		time.Hour: time.Minute, 30 * time.Second: time.Second, 1000 * time.Hour: 0,
	} {
		fate := newRig(t, returning(nil)).deliver(event{
			Delivery: delivery.Delivery{Deaths: []delivery.Death{{Queue: "w.r.retry.1s", Reason: "expired", Count: 1}}},
			header:   message.Metadata{webhook.HeaderNotBefore: time.Now().Add(left).Format(time.RFC3339)},
		})
		if assert.Equal(t, tier == 0, fate.Ran); !fate.Ran {
			assert.Equal(t, webhook.Deferred, fate.Outcome)
			assert.Equal(t, tier, fate.Tier)
			assert.Equal(t, 1, fate.Spent)
		}
	}
}

func TestHistoryIsBoundedAndScrubbed(t *testing.T) {
	t.Parallel()
	status := &webhook.StatusError{Code: 500, Excerpt: "hunter2"}
	r := newRig(t, returning(fmt.Errorf("hunter2 %w \xff%s", status, strings.Repeat("x", 9999))))
	var history delivery.History
	for spent := range 50 {
		history = r.deliver(event{Delivery: delivery.Delivery{Spent: spent, History: history}}).History
	}
	require.Len(t, history, 20)
	first, last := history[0], history.Last()
	assert.Equal(t, []int{1, 50, 500}, []int{first.Attempt, last.Attempt, last.Status})
	assert.Equal(t, "***", last.Answer)
	assert.Regexp(t, `^\*\*\* downstream answered 500 \?x{400,490}…$`, last.Error)
}
