package rabbit

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Outgoing is a message and where to send it.
type Outgoing struct {
	Exchange, Key string
	Message       amqp.Publishing
}

// SendInOrder is [Publisher.Send] for many messages, without a wait between them. They arrive in order unless a fault
// makes it send one again. It returns how many, from the first, are confirmed; later ones may have arrived too.
func (p *Publisher) SendInOrder(ctx context.Context, batch []Outgoing) (confirmed int, err error) {
	flights := make([]*flight, 0, len(batch))
	for _, o := range batch {
		f := &flight{ctx: ctx, exchange: o.Exchange, key: o.Key, msg: o.Message, sent: make(chan error, 1)}
		if p.conn.Blocked() || p.prepare(f.key, &f.msg) != nil || p.launch(f) != nil {
			break
		}
		flights = append(flights, f)
	}
	for i, o := range batch {
		arrived := i < len(flights) && p.land(flights[i]) == nil
		if !arrived && err == nil {
			err = p.Send(ctx, o.Exchange, o.Key, o.Message)
		}
		if err == nil {
			confirmed++
		}
	}
	return confirmed, err
}
