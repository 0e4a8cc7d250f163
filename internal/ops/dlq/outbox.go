package dlq

import (
	"context"
	"fmt"
	"time"

	"example.com/webhooks/internal/rabbit"
)

// outbox gathers messages, so that many share one wait for the broker's confirm.
type outbox struct {
	publisher *rabbit.Publisher
	batch     []rabbit.Outgoing
	bytes     int
}

// newOutbox returns an outbox with a connection of its own. Close its publisher when done.
func (c *Client) newOutbox() *outbox {
	publisher := c.newPublisher()
	publisher.Start()
	return &outbox{publisher: publisher}
}

func (o *outbox) add(out rabbit.Outgoing) {
	rabbit.Fit(&out.Message, o.publisher.FrameMax())
	o.batch, o.bytes = append(o.batch, out), o.bytes+len(out.Message.Body)
}

func (o *outbox) full() bool { return len(o.batch) >= 256 || o.bytes >= 8<<20 }

// flush sends the batch and forgets it. It ignores the end of ctx, since giving up on a confirm would leave an event
// both sent and parked.
func (o *outbox) flush(ctx context.Context) (confirmed int, err error) {
	batch := o.batch
	o.batch, o.bytes = nil, 0
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if confirmed, err = o.publisher.SendInOrder(ctx, batch); err != nil {
		err = fmt.Errorf("send to %s: %w", batch[confirmed].Exchange, err)
	}
	return confirmed, err
}
