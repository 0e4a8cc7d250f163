package order

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/middleware"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

// progressTTL is how long past its due time an event's progress is kept while it is still being tried.
const progressTTL = 7 * 24 * time.Hour

// progress is an ordered event's budget. Waiting in place writes no x-death, so it is kept in the store, as JSON that
// later releases must go on reading.
type progress struct {
	ID      string             `json:"id,omitempty"` // a generated one, which must last across retries
	Spent   int                `json:"spent"`
	Due     time.Time          `json:"due"`
	Parked  webhook.Reason     `json:"parked,omitempty"`
	History []delivery.Failure `json:"history"`
}

// RetryInPlace waits out an ordered event's retries unacked, since a trip through a tier would let its key's later
// events overtake it. It tells the observer of each retry, which nothing further out gets to see. That an event was
// parked is remembered for the retention time, as a success is.
func RetryInPlace(
	life context.Context, notes store.Store, retention time.Duration, observer middleware.Observer,
) message.HandlerMiddleware {
	return middleware.New(func(msg *message.Message, d *delivery.Delivery, next middleware.Next) error {
		if d.OrderKey == "" {
			return next(msg)
		}
		h := head{life: life, notes: notes, retention: retention, msg: msg, d: d}
		if d.Redelivered {
			if err := h.resume(); err != nil || d.Fate.Outcome == webhook.Parked {
				return err
			}
		}
		for {
			if !d.NotBefore.IsZero() && wait.For(msg.Context(), time.Until(d.NotBefore)) != nil {
				return middleware.ErrInterrupted
			}
			d.NotBefore = time.Time{}
			if err := next(msg); err != nil {
				return err
			}
			if err := h.record(); err != nil || d.Fate.Outcome != webhook.Retried {
				return err
			}
			observer(d)
			d.Attempt++
		}
	})
}

// head is the first event of a key.
type head struct {
	life      context.Context
	notes     store.Store
	retention time.Duration
	msg       *message.Message
	d         *delivery.Delivery
	noted     bool
}

func (h *head) key() string { return "order/" + middleware.Fingerprint(h.msg, h.d) }

// resume picks up where an earlier delivery of the event left off.
func (h *head) resume() error {
	var note []byte
	err := wait.Until(h.msg.Context(), func() (err error) {
		note, err = h.notes.Note(context.Background(), h.key())
		return err
	})
	var p progress
	if err != nil || json.Unmarshal(note, &p) != nil || len(p.History) == 0 {
		return err
	}

	d := h.d
	h.noted, d.Attempt, d.NotBefore, d.History = true, p.Spent+1, p.Due, p.History
	if p.ID != "" {
		d.ID, d.Key = p.ID, middleware.Key(d.Route, h.msg, p.ID)
	}
	if p.Parked != "" {
		// Only its ack was lost. Its key may have moved on, so running it again could be out of order.
		text := p.History[len(p.History)-1].Error
		d.Fate = delivery.Fate{Outcome: webhook.Parked, Reason: p.Parked, Spent: p.Spent, Err: errors.New(text), Error: text}
	}
	return nil
}

// record makes the fate durable before anything follows from it.
func (h *head) record() error {
	d, generated := h.d, h.d.IDKind == delivery.GeneratedID
	var note []byte
	switch outcome := d.Fate.Outcome; {
	// Without an id, a parked event cannot be told from a later one with the same body.
	case outcome == webhook.Retried, outcome == webhook.Parked && !generated:
		d.NotBefore = time.Now().Add(d.Fate.Wait)
		p := progress{Spent: d.Fate.Spent, Due: d.NotBefore, Parked: d.Fate.Reason, History: d.History}
		if generated {
			p.ID = d.ID
		}
		note, _ = json.Marshal(p) //nolint:errchkjson // its times come from the clock or were parsed
	case outcome == webhook.Interrupted, !h.noted:
		return nil
	}
	h.noted = true
	ttl := d.Fate.Wait + progressTTL
	if d.Fate.Outcome == webhook.Parked {
		ttl = h.retention
	}
	return wait.Until(h.life, func() error { return h.notes.SetNote(context.Background(), h.key(), note, ttl) })
}
