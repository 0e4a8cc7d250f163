package rabbit

import (
	"context"

	"example.com/webhooks/internal/webhook"
)

// leaveAdoptedQueue moves an event that keeps being handed back from the team's own queue to the route's work queue,
// and reports whether it did. Every restart counts against the delivery limit of that queue, which RabbitMQ 4 sets to
// 20, and past which it drops the event. If the copy is not confirmed, the event runs from where it is.
func (u *unacked) leaveAdoptedQueue() bool {
	s := u.session
	names, publisher := s.config.Names, s.config.Publisher
	if !u.handedBackTwice() || names.Owns(s.queue) || publisher == nil || publisher.conn.Blocked() {
		return false
	}
	msg := Republish(&u.original)
	msg.Headers[webhook.HeaderRoutingKey] = names.Describe(&u.original).RoutingKey
	Fit(&msg, publisher.FrameMax())
	ctx, cancel := context.WithTimeout(s.alive, slowAnswer)
	defer cancel()
	if err := publisher.SendOnce(ctx, []Outgoing{{Exchange: names.DLX(), Key: KeyWork, Message: msg}})[0]; err != nil {
		s.log.Warn("cannot move a redelivered event out of the adopted queue", "id", msg.MessageId, "error", err)
		return false
	}
	_ = u.original.Ack(false) // it fails only with the channel, which the session reports
	return true
}
