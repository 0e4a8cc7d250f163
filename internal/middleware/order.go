package middleware

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

// KeepOrder makes an event with an order key wait for its key's earlier events, and retries it in place, unacked: a
// trip through a tier would let the later ones overtake it. It tells the observers of each such retry, which nothing
// further out gets to see. docs/ordering.md has the guarantee and its price.
func KeepOrder(
	life context.Context, notes store.Store, retention time.Duration, observers Observers,
) message.HandlerMiddleware {
	return link(func(msg *message.Message, d *delivery.Delivery, next nextFate) *delivery.Fate {
		if d.OrderKey == "" {
			return next(msg)
		}
		return runInOrder(life, &progressNote{store: notes, retention: retention, msg: msg, d: d}, observers, next)
	})
}

func runInOrder(life context.Context, note *progressNote, observers Observers, next nextFate) *delivery.Fate {
	msg, d, ctx := note.msg, note.d, note.msg.Context()
	if d.Ticket.AwaitOrder(ctx) != nil {
		return interrupted(&delivery.Fate{Delivery: d})
	}
	switch saved, err := note.load(ctx); {
	case err != nil:
		return interrupted(&delivery.Fate{Delivery: d})
	case saved.Parked != "":
		// Only its ack was lost. Its key may have moved on, so running it again could be out of order.
		cause := parkError{errors.New(saved.History.Last().Error), saved.Parked}
		fate := decide(d, Result{Err: cause}, new(webhook.Policy))
		fate.Spent, fate.History = saved.Spent, saved.History
		return fate
	case note.exists:
		delivery.Attach(msg, saved.resume(msg, *d))
	}

	for {
		fate := next(msg)
		saved, err := note.save(life, fate)
		if err != nil {
			return interrupted(fate)
		}
		if fate.Outcome != webhook.Retried {
			return fate
		}
		observers.tell(msg, fate)
		msg.SetContext(ctx)
		delivery.Attach(msg, saved.resume(msg, *d))
	}
}

// progress is an ordered event's retry budget. Waiting in place writes no x-death, so it is kept in the store, as JSON
// that later releases must go on reading.
type progress struct {
	ID      string           `json:"id,omitempty"` // a generated one, which must last across retries
	Spent   int              `json:"spent"`
	Due     time.Time        `json:"due"`
	Parked  webhook.Reason   `json:"parked,omitempty"`
	History delivery.History `json:"history"`
}

// resume returns the delivery for the next attempt.
func (p progress) resume(msg *message.Message, d delivery.Delivery) delivery.Delivery {
	d.Spent, d.NotBefore, d.History = p.Spent, p.Due, p.History
	if p.ID != "" {
		d.ID, d.Key = p.ID, delivery.Key(d.Route, msg.Metadata[webhook.HeaderSource], p.ID)
	}
	return d
}

// progressTTL is how long past its due time an event's progress is kept while it is still being tried.
const progressTTL = 7 * 24 * time.Hour

// progressNote is the note in the store that holds one event's progress.
type progressNote struct {
	store     store.Store
	retention time.Duration
	msg       *message.Message
	d         *delivery.Delivery
	exists    bool
}

func (n *progressNote) key() string { return "order/" + n.d.Fingerprint(n.msg) }

// load returns where an earlier delivery of the event left off, if there was one.
func (n *progressNote) load(ctx context.Context) (progress, error) {
	for backoff := new(wait.Backoff); n.d.Redelivered; {
		text, err := n.store.Note(context.Background(), n.key())
		if err == nil {
			var saved progress
			if n.exists = json.Unmarshal(text, &saved) == nil && len(saved.History) > 0; n.exists {
				return saved, nil
			}
			break
		}
		if err := n.d.Ticket.Sleep(ctx, gate.Store, backoff.Next()); err != nil {
			return progress{}, err
		}
	}
	return progress{}, nil
}

// save makes a fate durable before anything follows from it. That an event was parked is remembered for as long as a
// success is, unless it has no id, and so could not be told from a later event with the same body.
func (n *progressNote) save(life context.Context, fate *delivery.Fate) (progress, error) {
	saved := progress{Spent: fate.Spent, Due: time.Now().Add(fate.Wait), Parked: fate.Reason, History: fate.History}
	generated := n.d.IDKind == delivery.GeneratedID
	if generated {
		saved.ID = fate.Delivery.ID
	}
	var text []byte // nil removes the note
	ttl := fate.Wait + progressTTL
	switch {
	case fate.Outcome == webhook.Parked && !generated:
		ttl = n.retention
		fallthrough
	case fate.Outcome == webhook.Retried:
		text, _ = json.Marshal(saved) //nolint:errchkjson // its times come from the clock or were parsed
	case fate.Outcome == webhook.Interrupted, fate.Outcome == webhook.Sorted, !n.exists:
		return saved, nil
	}
	n.exists = true
	return saved, wait.Until(life, func() error { return n.store.SetNote(context.Background(), n.key(), text, ttl) })
}
