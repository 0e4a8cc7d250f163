package middleware

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/webhook"
)

func TestDecide(t *testing.T) {
	t.Parallel()
	const retried, parked, second, minute = webhook.Retried, webhook.Parked, time.Second, time.Minute
	ran := func(err error) Result { return Result{Err: err, Ran: true} }
	down := func(err error) Result { return Result{Err: err, Ran: true, Down: true} }
	later, sooner := webhook.RetryAfter(time.Hour, errFailed), webhook.RetryAfter(second, errFailed)
	exhausted := delivery.Fate{Outcome: parked, Spent: 3, Reason: webhook.Exhausted}
	turnedAway := webhook.Unavailable(errFailed)
	for name, c := range map[string]struct {
		result Result
		spent  int
		want   delivery.Fate
	}{
		"success":     {ran(nil), 0, delivery.Fate{Outcome: webhook.Done, Spent: 1}},
		"duplicate":   {Result{Err: errDuplicate}, 0, delivery.Fate{Outcome: webhook.Duplicate}},
		"interrupted": {ran(errInterrupted), 2, delivery.Fate{Outcome: webhook.Interrupted, Spent: 2}},
		"set aside":   {Result{Err: gate.ErrSetAside}, 1, delivery.Fate{Outcome: webhook.Deferred, Spent: 1, Tier: second}},
		"conflict":    {Result{Err: errConflict}, 0, delivery.Fate{Outcome: parked, Reason: webhook.Conflict}},

		"first failure":       {ran(errFailed), 0, delivery.Fate{Outcome: retried, Spent: 1, Wait: second, Tier: second}},
		"second failure":      {ran(errFailed), 1, delivery.Fate{Outcome: retried, Spent: 2, Wait: minute, Tier: minute}},
		"last failure":        {ran(errFailed), 2, exhausted},
		"a shortened RETRY":   {ran(errFailed), 8, delivery.Fate{Outcome: parked, Spent: 9, Reason: webhook.Exhausted}},
		"a long Retry-After":  {ran(later), 0, delivery.Fate{Outcome: retried, Spent: 1, Wait: time.Hour, Tier: minute}},
		"a short Retry-After": {ran(sooner), 1, delivery.Fate{Outcome: retried, Spent: 2, Wait: minute, Tier: minute}},

		"turned away":        {ran(turnedAway), 0, delivery.Fate{Outcome: retried, Spent: 1, Wait: second, Tier: second}},
		"down, turned away":  {down(turnedAway), 0, delivery.Fate{Outcome: retried, Wait: second, Tier: second}},
		"down, last attempt": {down(turnedAway), 2, delivery.Fate{Outcome: retried, Spent: 2, Wait: minute, Tier: minute}},
		"down, Retry-After": {
			down(webhook.Unavailable(later)), 0, delivery.Fate{Outcome: retried, Wait: time.Hour, Tier: minute},
		},
		"down, unanswered":    {down(webhook.Unanswered(errFailed)), 2, exhausted},
		"down, its own fault": {down(errFailed), 2, exhausted},
	} {
		fate := decide(&delivery.Delivery{Spent: c.spent}, c.result, &webhook.Policy{Retry: webhook.Schedule{second, minute}})
		fate.Delivery, fate.Err, fate.Ran = nil, nil, false
		assert.Equal(t, c.want, *fate, name)
	}
}

func TestAnOutageExcusesAnEventForADay(t *testing.T) {
	t.Parallel()
	ago := func(hours int) delivery.Failure {
		return delivery.Failure{Time: time.Now().Add(-time.Duration(hours) * time.Hour)}
	}
	for name, c := range map[string]struct {
		history delivery.History
		want    webhook.Outcome
	}{
		"within it":       {delivery.History{ago(23), ago(1)}, webhook.Retried},
		"past it":         {delivery.History{ago(25), ago(1)}, webhook.Parked},
		"since a replay":  {delivery.History{ago(99), {Parked: webhook.Exhausted}, ago(1)}, webhook.Retried},
		"dated next year": {delivery.History{ago(-9000)}, webhook.Parked},
	} {
		result := Result{Err: webhook.Unavailable(errFailed), Ran: true, Down: true}
		assert.Equal(t, c.want, decide(&delivery.Delivery{History: c.history}, result, &webhook.Policy{}).Outcome, name)
	}
}
