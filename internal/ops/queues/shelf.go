package queues

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// shelf is a channel on which a run of messages is held, unacknowledged.
type shelf struct {
	*amqp.Channel
	batches, taken, removed int
}

// order is a consumer that is to bring one batch.
type order struct {
	shelf      *shelf
	tag        string
	size       int
	deliveries <-chan Message
}

func (h *shelf) order(queue string, size int) (*order, error) {
	h.batches++
	tag := fmt.Sprintf("scan-%02d", h.batches)
	if err := h.Qos(size, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := h.Consume(queue, tag, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	return &order{h, tag, size, deliveries}, nil
}

// collect receives the batch. Whenever nothing has come for a second, it asks giveUp; without one it does not wait.
func (o *order) collect(keep func(Message), giveUp func() bool) error {
	h, left := o.shelf, o.size
	receive := func(m Message) {
		m.Acknowledger = h
		h.taken, left = h.taken+1, left-1
		keep(m)
	}
	idle := time.NewTicker(time.Second)
	defer idle.Stop()
	for waiting, before := giveUp != nil, left; waiting && left > 0; {
		select {
		case m, ok := <-o.deliveries:
			if !ok {
				return errScanEnded
			}
			receive(m)
		case <-idle.C:
			waiting, before = left < before || !giveUp(), left
		}
	}
	if err := h.Cancel(o.tag, false); err != nil {
		return err
	}
	for m := range o.deliveries {
		receive(m)
	}
	return nil
}

// take orders up to n messages, and collects them.
func (h *shelf) take(queue string, n int, keep func(Message), giveUp func() bool) error {
	o, err := h.order(queue, n)
	if err != nil {
		return err
	}
	return o.collect(keep, giveUp)
}

// Ticket stands for a message that a scan holds, and is much smaller.
type Ticket struct {
	shelf *shelf
	tag   uint64
}

// TicketFor returns the ticket of a message that [Scan.All] has yielded.
func TicketFor(m *Message) Ticket {
	held, _ := m.Acknowledger.(*shelf)
	return Ticket{held, m.DeliveryTag}
}

// Remove takes messages out of their queue, which is certain only once [Scan.Close] has returned nil. A scan's tickets
// must come in the order of their messages, across calls too. It returns how many it has dealt with.
func Remove(tickets []Ticket) (removed int, err error) {
	for i, t := range tickets {
		t.shelf.removed++
		// Tags count from 1. While none on the shelf is kept, the last of a run can be acked for them all.
		noneKept := t.tag == uint64(t.shelf.removed)
		if noneKept && i+1 < len(tickets) && tickets[i+1] == (Ticket{t.shelf, t.tag + 1}) {
			continue
		}
		if err := t.shelf.Ack(t.tag, noneKept); err != nil {
			return removed, err
		}
		removed = i + 1
	}
	return removed, nil
}
