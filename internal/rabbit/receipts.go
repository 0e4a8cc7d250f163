package rabbit

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// From outside, an event that succeeded looks just like one that a paused route holds: it is in no queue. So a replay
// marks what it sends, and the worker answers with a receipt. Receipts travel through the one direct exchange that
// every namespace has, whichever route ran the event.

// Unroutable is the outcome of an event that still matches no route.
const Unroutable webhook.Outcome = "unrouted"

// Receipt says what became of one replayed event.
type Receipt struct {
	Number  int
	Outcome webhook.Outcome
	Error   string
}

// Receipts is the temporary queue in which one replay hears from the workers.
type Receipts struct {
	C <-chan Receipt // closed when the connection is lost

	run    string
	ch     *amqp.Channel
	closed chan struct{}
}

func receiptKey(run string) string { return "receipt." + run }

// Receipts begins to listen for a replay of the route's events.
func (c *Connection) Receipts(ctx context.Context, n Names) (*Receipts, error) {
	ch, _, err := c.channel(ctx)
	if err != nil {
		return nil, err
	}
	out := make(chan Receipt, 256)
	r := &Receipts{C: out, run: rand.Text(), ch: ch, closed: make(chan struct{})}
	queue, unrouted := n.DLQ()+".replay."+r.run, Names{n.Namespace, webhook.Unrouted}

	_, err = ch.QueueDeclare(queue, false, true, true, false, Arguments{"x-queue-type": "classic"})
	if err == nil {
		err = ch.QueueBind(queue, receiptKey(r.run), unrouted.DLX(), false, nil)
	}
	if err == nil && n == unrouted { // no worker sees an event that comes straight back
		err = ch.QueueBind(queue, "", unrouted.Queue(), false, nil)
	}
	var deliveries <-chan amqp.Delivery
	if err == nil {
		deliveries, err = ch.Consume(queue, consumerTag, true, false, false, false, nil)
	}
	if err != nil {
		return nil, advise(err, "queue "+queue, "")
	}
	go r.relay(deliveries, out, unrouted.DLX())
	return r, nil
}

func (r *Receipts) relay(deliveries <-chan amqp.Delivery, out chan<- Receipt, fromWorkers string) {
	defer close(out)
	for d := range deliveries {
		text, ours := strings.CutPrefix(HeaderText(d.Headers[webhook.HeaderReplay]), r.run+"/")
		number, err := strconv.Atoi(text)
		if !ours || err != nil {
			continue
		}
		receipt := Receipt{number, Unroutable, "no route matches " + d.RoutingKey}
		if d.Exchange == fromWorkers {
			receipt = Receipt{number, webhook.Outcome(d.Type), string(d.Body)}
		}
		select {
		case out <- receipt:
		case <-r.closed:
		}
	}
}

// Mark returns the value of [webhook.HeaderReplay] that asks for a receipt with this number.
func (r *Receipts) Mark(number int) string { return r.run + "/" + strconv.Itoa(number) }

// Close stops listening. The broker drops later receipts.
func (r *Receipts) Close() {
	close(r.closed)
	_ = r.ch.Close()
}

// Receipts returns an observer that tells a replay what became of each event that it marked. It tries once: a replay
// that hears nothing stops, which is the safe way to be wrong.
func (p *Publisher) Receipts(namespace string) func(*message.Message, delivery.Fate) {
	const maxMark, patience = 64, 2 * time.Second
	return func(msg *message.Message, fate delivery.Fate) {
		mark := msg.Metadata[webhook.HeaderReplay]
		if mark == "" || len(mark) > maxMark || fate.Err == nil && fate.Outcome != webhook.Done && fate.Outcome != webhook.Duplicate {
			return
		}
		run, _, _ := strings.Cut(mark, "/")
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = p.try(ctx, &flight{
			exchange: Names{namespace, webhook.Unrouted}.DLX(), key: receiptKey(run), optional: true,
			msg: amqp.Publishing{
				Headers: amqp.Table{webhook.HeaderReplay: mark}, Type: string(fate.Outcome), Body: []byte(fate.ErrorText()),
			},
		})
	}
}
