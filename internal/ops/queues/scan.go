// Package queues reads, copies and alters queues in ways that only an operator needs.
package queues

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/rabbit"
)

type (
	// Message is a message as it was read from a queue.
	Message = amqp.Delivery
	// Publishing is a message that is ready to be sent.
	Publishing = amqp.Publishing
)

// AMQP cannot browse a queue. A scan takes every message without acknowledging it, and then hands them all back. What
// follows was measured on 3.13 and 4.2, and is why it takes this shape:
//
//   - A quorum queue gives one consumer only its prefetch, so each batch has a consumer of its own.
//   - Nacks shuffle messages. Closing their channel does not, if it had at most 32 consumers, with tags in order.
//   - Messages that come back go behind those that came back earlier, so a scan that stops short rotates the queue.
//   - To ack one message, the broker walks past every earlier one on its channel, so a channel must not hold many.
const (
	firstBatch   = 16
	batchBytes   = 4 << 20
	shelfBatches = 30 // leaves two for flushAcks
	shelfSize    = 8192
)

// ErrNoQueue means that the broker has no queue of that name.
var ErrNoQueue = errors.New("the broker has no queue")

var errScanEnded = errors.New("the broker ended the read, or the connection was lost; no message is lost")

// Scan reads what a quorum or classic queue held when it began. Hold the route's [rabbit.Names.ReadLock] until Close returns.
//
// The broker ends a scan that outlasts its consumer_timeout, 30 minutes by default, and takes the messages back.
// However a scan ends, only messages given to Remove leave the queue.
type Scan struct {
	link    *amqp.Connection
	control *amqp.Channel // holds no message
	queue   string

	total, taken int
	size         int       // of the next batch
	batch        []Message // taken, and not yet handed out
	next         *order    // on its way
	fresh        bool      // the last message taken had never been delivered, so none is left that came back
	shelves      []*shelf
}

// NewScan begins to read a queue. It fails if the queue has a consumer, since it could not see what that one holds.
func NewScan(ctx context.Context, c *rabbit.Connection, queue string) (*Scan, error) {
	l, err := c.Current(ctx)
	if err != nil {
		return nil, err
	}
	control, err := l.Channel()
	if err != nil {
		return nil, err
	}
	s := &Scan{link: l, control: control, queue: queue, size: firstBatch, fresh: true}
	// A reader that was killed loses its lock a moment before its messages are back.
	state, err := awaitIdle(ctx, control, queue)
	switch {
	case err == nil:
		s.total = state.Messages
		return s, nil
	case rabbit.NoSuchQueue(err):
		err = fmt.Errorf("%w %s", ErrNoQueue, queue)
	case state.Consumers > 0 && ctx.Err() == nil:
		err = fmt.Errorf("%s cannot be read in full: another program consumes it, or a broker node died during a read "+
			"and is not back", queue)
	}
	_ = control.Close()
	return nil, err
}

// Len returns how many messages the queue held when the scan began.
func (s *Scan) Len() int { return s.total }

// All yields the messages that it has not yielded yet, in order. An error is the last thing it yields.
func (s *Scan) All(ctx context.Context) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for len(s.batch) > 0 || s.taken < s.total {
			err := ctx.Err()
			if err == nil && len(s.batch) == 0 {
				if err = s.fill(ctx); err == nil {
					err = s.order() // so that the broker works while the caller does
				}
				if err == nil {
					continue
				}
			}
			if err != nil {
				yield(nil, fmt.Errorf("read %s: %w", s.queue, err))
				return
			}
			m := s.batch[0]
			s.batch[0], s.batch = Message{}, s.batch[1:]
			if !yield(&m, nil) {
				return
			}
		}
	}
}

// fill takes the next batch. Its size follows that of the messages so far, which bounds the memory.
func (s *Scan) fill(ctx context.Context) error {
	if s.broken() {
		return errScanEnded
	}
	if err := s.order(); err != nil {
		return err
	}
	var inspectErr error
	s.batch = make([]Message, 0, s.next.size)
	err := s.next.collect(func(m Message) { s.batch = append(s.batch, m) }, func() bool {
		var state amqp.Queue
		state, inspectErr = rabbit.Counts(s.control, s.queue)
		return inspectErr != nil || state.Messages == 0 || ctx.Err() != nil
	})
	s.next = nil
	bytes := 1
	for _, m := range s.batch {
		bytes += 512 + len(m.Body) + rabbit.HeaderSize(m.Headers)
		s.fresh = !m.Redelivered
	}
	if err = cmp.Or(err, inspectErr, ctx.Err()); len(s.batch) == 0 && err == nil {
		s.total = s.taken // the rest has expired, or someone has purged it
	}
	s.taken += len(s.batch)
	s.size = max(1, min(len(s.batch)*batchBytes/bytes, 8*s.size, shelfSize))
	return err
}

// order asks the broker for the next batch, unless it has been asked or there is none.
func (s *Scan) order() (err error) {
	if s.next != nil || s.taken >= s.total {
		return nil
	}
	if n := len(s.shelves); n == 0 || s.shelves[n-1].batches >= shelfBatches || s.shelves[n-1].taken >= shelfSize {
		ch, err := s.link.Channel() // not through the Connection: a new link would not hold the lock
		if err != nil {
			return err
		}
		s.shelves = append(s.shelves, &shelf{Channel: ch})
	}
	s.next, err = s.shelves[len(s.shelves)-1].order(s.queue, min(s.size, s.total-s.taken))
	return err
}

// broken reports whether some messages have gone back already, so that they could be read twice.
func (s *Scan) broken() bool {
	return slices.ContainsFunc(s.shelves, func(h *shelf) bool { return h.IsClosed() })
}

// flushAcks waits until the queue has applied the acks so far. A channel sets acks aside while the queue is busy, and
// forgets them if it is closed then. So each channel first shows, by answering, that it has seen its acks. Then the
// last one begins and ends consumers, which waits for the queue and so lets all of them catch up.
func (s *Scan) flushAcks() error {
	for range 2 {
		for _, h := range s.shelves {
			if err := h.Qos(1, 0, false); err != nil {
				return err
			}
		}
		if err := s.shelves[len(s.shelves)-1].take(s.queue, 1, func(Message) {}, nil); err != nil {
			return err
		}
	}
	return nil
}

// Close hands back, in their order, the messages that were not removed, and waits until others can see them.
func (s *Scan) Close() error {
	defer s.control.Close()
	ctx := context.Background()
	var err error
	for err == nil && (s.next != nil || !s.fresh && s.taken < s.total) {
		err = s.fill(ctx)
	}
	if s.batch, s.total = nil, s.taken; s.broken() {
		err = errScanEnded
	}
	if err == nil && slices.ContainsFunc(s.shelves, func(h *shelf) bool { return h.removed > 0 }) {
		err = s.flushAcks()
	}
	for _, h := range s.shelves {
		if err == nil {
			err = s.handBack(ctx, h)
		} else {
			_ = h.Close()
		}
	}
	s.shelves = nil
	if err != nil {
		return fmt.Errorf("finish reading %s: %w", s.queue, err)
	}
	return nil
}

// handBack closes a shelf, and waits for its messages to be in the queue again, so that the next shelf's go behind.
func (s *Scan) handBack(ctx context.Context, h *shelf) error {
	before, err := rabbit.Counts(s.control, s.queue)
	if err = cmp.Or(err, h.Close()); err != nil {
		return err
	}
	back := before.Messages + h.taken - h.removed // never reached if some expire meanwhile, which is no failure
	_, _ = await(ctx, s.control, s.queue, func(q amqp.Queue) bool { return q.Messages >= back })
	return nil
}
