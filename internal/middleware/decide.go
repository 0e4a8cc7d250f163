package middleware

import (
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

var (
	// ErrInterrupted means that a shutdown or a lost channel ended the work, which is not the event's fault.
	ErrInterrupted = errors.New("interrupted")

	errDuplicate = errors.New("already done")
	errEarly     = errors.New("not due yet")
)

// parkError sends an event to the DLQ.
type parkError struct {
	error
	reason webhook.Reason
}

func (e parkError) Unwrap() error { return e.error }

// Decide runs the rest of the chain if the event is due, and sets the delivery's fate from what it returns. The text of
// a failure passes through scrub before anyone sees it.
func Decide(schedule webhook.Schedule, scrub func(string) string) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		d.Fate = delivery.Fate{}
		err := errEarly
		if len(schedule) == 0 || d.NotBefore.IsZero() || time.Until(d.NotBefore) <= 0 {
			err = next(msg)
		}
		d.Fate = decide(err, d, schedule)
		if d.Fate.Err != nil {
			remember(d, scrub)
		}
		return nil
	})
}

// decide is the one place that says what becomes of an event.
func decide(err error, d *delivery.Delivery, schedule webhook.Schedule) delivery.Fate {
	fate := delivery.Fate{Took: d.Fate.Took, Spent: d.Attempt - 1}
	if fate.Took > 0 {
		fate.Spent++
	}
	park, parked := errors.AsType[parkError](err)

	switch {
	case err == nil:
		fate.Outcome = webhook.Done
	case errors.Is(err, errDuplicate):
		fate.Outcome = webhook.Duplicate
	case errors.Is(err, ErrInterrupted):
		fate.Outcome = webhook.Interrupted
	case errors.Is(err, errEarly):
		fate.Outcome, fate.Wait = webhook.Deferred, time.Until(d.NotBefore)
		fate.Tier = schedule.TierFor(fate.Wait)
	case parked:
		fate.Outcome, fate.Reason, fate.Err = webhook.Parked, park.reason, err
	case d.Attempt > len(schedule):
		fate.Outcome, fate.Reason, fate.Err, fate.Spent = webhook.Parked, webhook.Exhausted, err, d.Attempt
	default:
		fate.Outcome, fate.Err, fate.Spent = webhook.Retried, err, d.Attempt
		fate.Wait = max(schedule[d.Attempt-1], webhook.RetryDelay(err))
		fate.Tier = schedule.TierFor(fate.Wait)
	}
	return fate
}

// remember adds the failure to the event's history, which keeps the first and the latest ones.
func remember(d *delivery.Delivery, scrub func(string) string) {
	const maxHistory, maxError, maxDeaths = 20, 500, 3
	d.Fate.Error = webhook.Clip(scrub(d.Fate.Err.Error()), maxError)
	failure := delivery.Failure{
		Time: time.Now().UTC(), Error: d.Fate.Error, Parked: d.Fate.Reason,
		Deaths: d.Deaths[:min(len(d.Deaths), maxDeaths)],
	}
	if d.Fate.Spent == d.Attempt {
		failure.Attempt = d.Attempt
	}
	if status, ok := errors.AsType[*webhook.StatusError](d.Fate.Err); ok {
		failure.Status, failure.Answer = status.Code, webhook.Clip(scrub(status.Excerpt), maxError)
	}
	if d.History = append(d.History, failure); len(d.History) > maxHistory {
		d.History = slices.Delete(d.History, 1, 1+len(d.History)-maxHistory)
	}
}
