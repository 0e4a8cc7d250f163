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

var schedule = webhook.Schedule{time.Second, time.Minute}

func TestDecide(t *testing.T) {
	t.Parallel()
	later, sooner := webhook.RetryAfter(time.Hour, errFailed), webhook.RetryAfter(time.Second, errFailed)
	for _, tc := range []struct {
		err     error
		attempt int
		want    delivery.Fate
	}{
		{nil, 1, delivery.Fate{Outcome: webhook.Done}},
		{errDuplicate, 1, delivery.Fate{Outcome: webhook.Duplicate}},
		{ErrInterrupted, 3, delivery.Fate{Outcome: webhook.Interrupted, Spent: 2}},
		{errConflict, 1, delivery.Fate{Outcome: webhook.Parked, Reason: webhook.Conflict}},
		{errFailed, 1, delivery.Fate{Outcome: webhook.Retried, Spent: 1, Wait: time.Second, Tier: time.Second}},
		{errFailed, 2, delivery.Fate{Outcome: webhook.Retried, Spent: 2, Wait: time.Minute, Tier: time.Minute}},
		{errFailed, 3, delivery.Fate{Outcome: webhook.Parked, Spent: 3, Reason: webhook.Exhausted}},
		{errFailed, 9, delivery.Fate{Outcome: webhook.Parked, Spent: 9, Reason: webhook.Exhausted}},
		{later, 1, delivery.Fate{Outcome: webhook.Retried, Spent: 1, Wait: time.Hour, Tier: time.Minute}},
		{sooner, 2, delivery.Fate{Outcome: webhook.Retried, Spent: 2, Wait: time.Minute, Tier: time.Minute}},
	} {
		fate := decide(tc.err, &delivery.Delivery{Attempt: tc.attempt}, schedule)
		fate.Err = nil
		assert.Equal(t, tc.want, fate, "%v at attempt %d", tc.err, tc.attempt)
	}
}

func TestAnEarlyArrivalHopsUncharged(t *testing.T) {
	t.Parallel()
	for left, tier := range map[time.Duration]time.Duration{time.Hour: time.Minute, 30 * time.Second: time.Second} {
		msg, d := event(t.Context(), "1", "")
		d.Attempt, d.NotBefore = 2, time.Now().Add(left)

		require.NoError(t, through(Decide(schedule, strings.Clone), msg, notCalled(t)))
		assert.Equal(t, webhook.Deferred, d.Fate.Outcome)
		assert.Equal(t, tier, d.Fate.Tier)
		assert.Equal(t, 1, d.Fate.Spent)
	}
}

func TestHistoryIsBoundedAndScrubbed(t *testing.T) {
	t.Parallel()
	msg, d := event(t.Context(), "1", "")
	decide := Decide(schedule, strings.NewReplacer("hunter2", "***").Replace)
	for d.Attempt = 1; d.Attempt <= 50; d.Attempt++ {
		require.NoError(t, through(decide, msg, func(*message.Message) error {
			status := &webhook.StatusError{Code: 500, Excerpt: "hunter2"}
			return fmt.Errorf("hunter2 %w \xff%s", status, strings.Repeat("x", 9999))
		}))
	}
	require.Len(t, d.History, 20)
	first, last := d.History[0], d.History[19]
	assert.Equal(t, []int{1, 50, 500}, []int{first.Attempt, last.Attempt, last.Status})
	assert.Equal(t, "***", last.Answer)
	assert.Regexp(t, `^\*\*\* downstream answered 500 \?x{400,490}…$`, last.Error)
}
