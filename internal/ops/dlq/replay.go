package dlq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"example.com/webhooks/internal/ops/queues"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

// ReplayOptions says how to replay.
type ReplayOptions struct {
	By       string        // who asked, for the audit log
	Rate     webhook.Rate  // zero is as fast as the workers answer
	NewID    bool          // for events parked as a conflict
	NoWatch  bool          // send everything, whatever becomes of it
	Patience time.Duration // how long the workers may stay silent; zero is DefaultPatience
	Progress func(Progress)
}

// DefaultPatience is twice a route's default timeout.
const DefaultPatience = time.Minute

// Progress is how far a replay has come.
type Progress struct {
	Route     string `json:"route"`
	Total     int    `json:"total"`     // selected
	Sent      int    `json:"sent"`      // no longer in the DLQ
	Done      int    `json:"done"`      // the route has handled them
	Duplicate int    `json:"duplicate"` // their id had succeeded already
	Failed    int    `json:"failed"`    // parked again, or waiting for a retry
	LastError string `json:"last_error,omitempty"`
}

// Answered returns how many of the events a worker has reported on.
func (p Progress) Answered() int { return p.Done + p.Duplicate + p.Failed }

// Outcomes puts the counts in words.
func (p Progress) Outcomes() string {
	text := fmt.Sprintf("%d succeeded, %d failed again", p.Done, p.Failed)
	if p.Duplicate > 0 {
		text += fmt.Sprintf(", %d had succeeded before", p.Duplicate)
	}
	if unknown := p.Sent - p.Answered(); unknown > 0 {
		text += fmt.Sprintf(", %d not reported on yet", unknown)
	}
	return text
}

// Replay sends the selected events back to their route alone, with a fresh budget. An event leaves the DLQ only once
// its copy is confirmed. The error is nil only if each that was sent is known to have succeeded, or with NoWatch.
func (c *Client) Replay(ctx context.Context, s *Selection, o ReplayOptions) (_ Progress, err error) {
	r := &replay{client: c, selection: s, options: o, names: c.Broker.Names(s.Route)}
	r.progress = Progress{Route: s.Route, Total: s.Total}
	if s.Total == 0 {
		return r.progress, nil
	}
	if !o.NoWatch {
		if r.watch, err = r.startWatch(ctx); err != nil {
			return r.progress, err
		}
		defer r.watch.receipts.close()
	}
	r.outbox, r.limiter = c.newOutbox(), newLimiter(o.Rate)
	defer r.outbox.publisher.Close()

	c.Audit("replay started", o.By, s.Route, "filter", s.filter.String(), "selected", s.Total, "new_id", o.NewID)
	err = r.run(ctx)
	p := r.progress
	c.Audit("replay ended", o.By, s.Route, "sent", p.Sent, "done", p.Done, "duplicate", p.Duplicate, "failed", p.Failed,
		"outcome", outcome(err))
	return p, err
}

type replay struct {
	client    *Client
	selection *Selection
	options   ReplayOptions
	names     rabbit.Names
	limiter   *rate.Limiter
	watch     *watch // nil with NoWatch

	progress Progress
	outbox   *outbox
	tickets  []queues.Ticket // of what is in the outbox
}

// newLimiter allows a burst of 50 ms, which makes up for the wait for a confirm.
func newLimiter(limit webhook.Rate) *rate.Limiter {
	return rate.NewLimiter(cmp.Or(rate.Limit(limit), rate.Inf), 1+int(min(limit.PerSecond()/20, maxInFlight)))
}

// errPassOver ends a pass that has held the dead letters for long enough.
var errPassOver = errors.New("the pass is over")

// run works in passes, and hands the queue back between them. That lets others read during a slow replay, and keeps it
// far from the broker's consumer timeout.
func (r *replay) run(ctx context.Context) (err error) {
	const othersTurn = 250 * time.Millisecond
	for again := true; again && err == nil; {
		err = r.client.read(ctx, r.names.Route, func(letters *reading) error {
			err := r.pass(ctx, letters)
			if again = errors.Is(err, errPassOver); again {
				return nil
			}
			return err
		})
		if again && err == nil {
			err = wait.For(ctx, othersTurn)
		}
	}
	if r.watch != nil {
		return r.watch.finish(ctx, err)
	}
	return err
}

func (r *replay) pass(ctx context.Context, letters *reading) error {
	// A pass reads the whole queue, so it lasts long enough for that to be a small part of it.
	const shortest, longest, perLetter = 5 * time.Second, 10 * time.Minute, time.Millisecond
	length := min(max(time.Duration(letters.size)*perLetter, shortest), longest)
	pass, end := context.WithCancelCause(ctx) // at a deadline, the limiter would give up early
	defer end(nil)
	begin := sync.OnceFunc(func() { time.AfterFunc(length, func() { end(errPassOver) }) })

	err := r.selection.each(ctx, letters, func(l *Letter) error {
		begin()
		if err := r.awaitTurn(pass); err != nil {
			return err
		}
		r.add(l)
		return nil
	})
	if err != nil {
		return err // what is in the outbox stays parked
	}
	return r.flush(ctx)
}

// awaitTurn returns once the rate and the workers' answers allow one more event.
func (r *replay) awaitTurn(pass context.Context) error {
	if pass.Err() == nil && !r.outbox.full() && r.watch.hasRoom() && r.limiter.Allow() {
		return nil
	}
	if err := r.flush(pass); err != nil {
		return err
	}
	if err := r.watch.awaitRoom(pass); err != nil {
		return err
	}
	if err := r.limiter.Wait(pass); err != nil {
		return cmp.Or(context.Cause(pass), err)
	}
	return r.watch.awaitRoom(pass) // failures may have come meanwhile
}

func (r *replay) add(l *Letter) {
	out := rabbit.Outgoing{Exchange: r.names.DLX(), Key: rabbit.KeyWork, Message: rabbit.Republish(l.raw)}
	if r.names.Route == webhook.Unrouted {
		out.Exchange, out.Key = r.names.Exchange(), l.Type
	}
	headers := out.Message.Headers
	headers[webhook.HeaderRoutingKey] = l.Type
	if len(l.History) > len(l.delivery.History) { // what x-death said, which the copy cannot carry
		if history, err := json.Marshal(l.History); err == nil {
			headers[webhook.HeaderHistory] = string(history)
		}
	}
	if r.options.NewID {
		// Not random, so that a replay which is killed and run again still delivers the event once.
		event := slices.Concat([]byte(l.ID+"\x00"+l.Type+"\x00"), l.raw.Body)
		out.Message.MessageId = uuid.NewSHA1(uuid.NameSpaceOID, event).String()
		headers[webhook.HeaderID], headers[webhook.HeaderNewID] = out.Message.MessageId, out.Message.MessageId
	}
	if r.watch != nil {
		headers[webhook.HeaderReplay] = r.watch.expect()
	}
	r.outbox.add(out)
	r.tickets = append(r.tickets, queues.TicketFor(l.raw))
}

func (r *replay) flush(ctx context.Context) error {
	confirmed, sendErr := r.outbox.flush(ctx)
	_, err := queues.Remove(r.tickets[:confirmed])
	r.tickets = r.tickets[:0]
	if r.progress.Sent += confirmed; confirmed > 0 && r.watch != nil {
		r.watch.lastActivity = time.Now()
	}
	r.report()
	return cmp.Or(sendErr, err)
}

func (r *replay) report() {
	if r.options.Progress != nil {
		r.options.Progress(r.progress)
	}
}
