package rabbit

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// countTimeout is how long the broker waits for a quorum queue's counts. Then it reports that both are zero.
	countTimeout = 250 * time.Millisecond
	// countPatience is how long we wait for true counts.
	countPatience = 10 * time.Second
)

// QueueState is what AMQP tells about a queue.
type QueueState struct {
	Exists    bool
	Ready     int // messages waiting; those that a consumer holds are not counted
	Consumers int
}

// Inspect asks the broker about a queue, and changes nothing.
func (c *Connection) Inspect(ctx context.Context, queue string) (QueueState, error) {
	var counts amqp.Queue
	err := c.Ask(ctx, "queue "+queue, func(ch *amqp.Channel) (err error) {
		counts, err = Counts(ch, queue)
		return err
	})
	switch {
	case NoSuchQueue(err):
		return QueueState{}, nil
	case err != nil:
		return QueueState{}, err
	}
	return QueueState{Exists: true, Ready: counts.Messages, Consumers: counts.Consumers}, nil
}

// Counts returns a queue's counts. It believes "empty" only from an answer too quick to be the broker giving up, or
// one that is slow merely because the broker is far away.
func Counts(ch *amqp.Channel, queue string) (amqp.Queue, error) {
	for deadline := time.Now().Add(countPatience); time.Now().Before(deadline); {
		began := time.Now()
		state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		took := time.Since(began)
		if err != nil || state.Messages+state.Consumers > 0 || took < countTimeout || took < roundTrip(ch)+countTimeout/2 {
			return state, err
		}
	}
	return amqp.Queue{}, fmt.Errorf("queue %s is too busy to be counted, or has lost its leader", queue)
}

// roundTrip is the best of three times for a request that does nothing.
func roundTrip(ch *amqp.Channel) time.Duration {
	best := countPatience
	for range 3 {
		began := time.Now()
		if ch.Flow(true) != nil {
			return 0
		}
		best = min(best, time.Since(began))
	}
	return best
}

// HasExchange reports whether the exchange exists.
func (c *Connection) HasExchange(ctx context.Context, name string) (bool, error) {
	err := c.Ask(ctx, "exchange "+name, Exchange{Name: name, Foreign: true}.Declare)
	if ReplyCode(err) == amqp.NotFound {
		return false, nil
	}
	return err == nil, err
}

// CheckMigration refuses a route that `topology migrate` has begun and not finished: its oldest events are not in its
// queues, and declaring it would undo the migration's bindings.
func (c *Connection) CheckMigration(ctx context.Context, names Names) error {
	begun, err := c.HasExchange(ctx, names.Migration())
	if begun {
		return &RefusedError{fmt.Sprintf("route %s is being migrated, and its events are safe meanwhile. If that was "+
			"interrupted, finish it with `webhooks topology migrate --route %[1]s`", names.Route)}
	}
	return advise(err, "exchange "+names.Migration(), "")
}
