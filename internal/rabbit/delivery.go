package rabbit

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

// held is a message between its arrival and its ack. It is the delivery's [delivery.Broker].
type held struct {
	state    state
	sweeps   uint8 // for how many it has been finished, behind an unfinished one
	msg      *message.Message
	session  *session
	original amqp.Delivery
	delivery delivery.Delivery

	cancel   context.CancelFunc
	inflated int64 // what it holds of the subscriber's budget
	nackedAt time.Time
}

// handOut gives one delivery to the router, and to the acknowledger to watch.
func (s *session) handOut(h *held) {
	s.active.Store(true)
	original := &h.original
	h.delivery = s.config.Names.Describe(original)
	d := &h.delivery
	d.Broker, d.Queue = h, s.queue
	// With CC, the key that matched may be another one.
	d.Routed = original.Exchange == s.config.Bound && s.queue == s.config.Names.Queue() && original.Headers["CC"] == nil
	if d.ReceivedAt.IsZero() {
		d.ReceivedAt = time.Now()
	}

	msg, err := s.config.Marshaler.Unmarshal(*original)
	if err != nil {
		msg, d.Unreadable = message.NewMessage(original.MessageId, nil), err
	}
	if isCompressed(original.Headers) {
		if h.inflated = int64(len(msg.Payload)); s.inflated.Acquire(s.wanted, h.inflated) != nil {
			return
		}
	}
	ctx, cancel := context.WithCancel(s.wanted)
	msg.SetContext(delivery.With(messageContext{ctx, s.wanted}, d))
	h.msg, h.cancel = msg, cancel

	s.arrivals <- h
	select {
	case s.out <- msg:
	case <-s.wanted.Done():
		msg.Nack()
	}
}

// release frees what the message held while the router had it.
func (h *held) release() {
	h.cancel()
	if h.inflated > 0 {
		h.session.inflated.Release(h.inflated)
	}
	if h.state == finished && h.original.Headers[webhook.HeaderReplay] != nil {
		h.session.unsettled.Go(h.sendReceipt)
	}
}

// outlast waits for an attempt whose channel is gone, so that a shutdown waits for it too.
func (h *held) outlast() {
	select {
	case <-h.msg.Acked():
	case <-h.msg.Nacked():
	case <-h.session.life.Done():
	}
	h.release()
}

// Copy implements [delivery.Broker]. Once the channel is lost it makes no copy, since the original is coming back.
func (h *held) Copy(d *delivery.Delivery) error {
	s := h.session
	return wait.Until(s.alive, func() error {
		ctx, cancel := context.WithTimeout(s.alive, time.Minute)
		defer cancel()
		exchange, key, msg := s.config.Names.copyFor(&h.original, d, s.config.Publisher.FrameMax())
		err := s.config.Publisher.Send(ctx, exchange, key, msg)
		if err != nil && s.alive.Err() == nil {
			s.log.Warn("a copy is not confirmed; the event stays unacked",
				"id", webhook.Clip(d.ID, maxShortString), "error", err)
		}
		return err
	})
}

// Publish implements [delivery.Broker].
func (h *held) Publish(topic string, messages ...*message.Message) error {
	return h.session.config.Publisher.Publish(topic, messages...)
}

// messageContext is a message's context that knows of its session's end before that has reached every message.
type messageContext struct {
	context.Context
	session context.Context
}

func (c messageContext) Err() error {
	if c.session.Err() != nil {
		<-c.Done()
	}
	return c.Context.Err()
}
