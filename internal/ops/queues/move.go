package queues

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

const (
	// moveBatch is how many copies are confirmed before their originals are acked, and so the most that a kill doubles.
	moveBatch = 256
	// moveWindow is how many events are taken from a queue at once, unless the route's workers take more.
	moveWindow = 1024
)

// Move describes a transfer between two queues that keeps each event's place, budget and parking reason.
type Move struct {
	From, To string
	Names    rabbit.Names
	Policy   webhook.Policy
	// Sort sends each event that has an order key to its lane instead.
	Sort bool
	// OnlyMoved stops at the first event that came from a producer, rather than from an earlier move.
	OnlyMoved bool
}

// Transfer moves about as many events as are waiting now, and returns their number. The queue must have no other
// consumer. An original is acked only once its copy is confirmed and routed.
func Transfer(ctx context.Context, c *rabbit.Connection, move Move) (int, error) {
	var moved atomic.Int64 // Do returns early if ctx ends
	err := c.Do(ctx, func(ch *amqp.Channel) error {
		m := mover{Move: move, ch: &scanChannel{Channel: ch}, returns: ch.NotifyReturn(make(chan amqp.Return, moveBatch))}
		m.frameMax = c.FrameMax()
		defer func() { moved.Store(int64(m.moved)) }()
		return m.run(ctx)
	})
	if err != nil {
		err = fmt.Errorf("move events from %s to %s: %w", move.From, move.To, err)
	}
	return int(moved.Load()), err
}

type mover struct {
	Move
	ch       *scanChannel
	returns  <-chan amqp.Return
	frameMax int
	moved    int
}

func (m *mover) run(ctx context.Context) error {
	if err := m.ch.Confirm(false); err != nil {
		return err
	}
	queue, err := awaitIdle(ctx, m.ch.Channel, m.From)
	if err != nil {
		return err
	}
	// What a stopped worker gave back is taken in one piece: a part of it, given back again, would lose its place.
	window := max(moveWindow, rabbit.Prefetch(m.Policy))
	for m.moved < queue.Messages {
		wanted := min(window, queue.Messages-m.moved)
		var taken []Message // fewer than wanted, if some have expired since they were counted
		keep := func(d Message) { taken = append(taken, d) }
		if err := m.ch.take(m.From, wanted, keep, func() bool { return true }); err != nil {
			return err
		}
		if i := slices.IndexFunc(taken, func(d amqp.Delivery) bool { return d.Exchange != "" }); m.OnlyMoved && i >= 0 {
			taken = taken[:i]
		}
		for batch := range slices.Chunk(taken, moveBatch) {
			if err := m.transfer(batch); err != nil {
				return err
			}
		}
		if len(taken) < wanted {
			break
		}
	}
	return nil
}

func (m *mover) transfer(batch []amqp.Delivery) (err error) {
	confirms := make([]*amqp.DeferredConfirmation, len(batch))
	for i := range batch {
		exchange, key, msg := m.copyOf(&batch[i])
		if confirms[i], err = m.ch.PublishWithDeferredConfirm(exchange, key, true, false, msg); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return errors.New("the broker did not take the message")
		}
	}
	if len(m.returns) > 0 { // a return comes before its confirm
		return errors.New("no queue is bound to the key")
	}
	m.moved += len(batch)
	return batch[len(batch)-1].Ack(true)
}

// copyOf keeps what [rabbit.Republish] drops to end a stage, since a moved event is still in the stage that it was in.
func (m *mover) copyOf(original *amqp.Delivery) (exchange, key string, msg amqp.Publishing) {
	d := m.Names.Describe(original)
	msg = Restore(original)
	msg.Headers[webhook.HeaderRoutingKey] = d.RoutingKey
	if d.Redelivered && m.Policy.Ordered() {
		msg.Headers[webhook.HeaderRedelivered] = "true" // so that the worker looks for its budget in the store
	}
	rabbit.Fit(&msg, m.frameMax)

	if m.Sort {
		if event, err := (rabbit.Marshaler{}).Unmarshal(*original); err == nil {
			if orderKey := delivery.Identify(d, event, m.Names.Route, m.Policy).OrderKey; orderKey != "" {
				return m.Names.LaneExchange(), strconv.Itoa(delivery.LaneOf(orderKey, m.Policy.Lanes)), msg
			}
		}
	}
	return "", m.To, msg
}
