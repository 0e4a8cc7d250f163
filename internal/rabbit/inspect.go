package rabbit

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/wait"
)

const (
	// countTimeout is how long the broker waits for a quorum queue's counts. Then it reports that both are zero.
	countTimeout = 250 * time.Millisecond
	// countPatience is how long we wait for true counts, or for them to change.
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
	return withChannel(ctx, c, func(ch *amqp.Channel) (QueueState, error) {
		q, err := inspect(ch, queue)
		if noSuchQueue(err) {
			return QueueState{}, nil
		}
		return QueueState{Exists: err == nil, Ready: q.Messages, Consumers: q.Consumers}, err
	})
}

// noSuchQueue tells a missing queue from one that is out of reach, which has the same reply code.
func noSuchQueue(err error) bool {
	return replyCode(err) == amqp.NotFound && !unreachable.MatchString(err.Error())
}

// inspect returns a queue's counts. It believes "empty" only from an answer too quick to be the broker giving up, or
// one that is slow merely because the broker is far away.
func inspect(ch *amqp.Channel, queue string) (amqp.Queue, error) {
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

// await polls a queue's counts until they are as wanted.
func await(ctx context.Context, ch *amqp.Channel, queue string, wanted func(amqp.Queue) bool) (amqp.Queue, error) {
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		state, err := inspect(ch, queue)
		if err != nil || wanted(state) {
			return state, err
		}
		if err := wait.For(ctx, pause); err != nil {
			return state, err
		}
	}
}

// awaitIdle returns a queue's counts once it has no consumer. One that has gone is counted until its acks are applied.
func awaitIdle(ctx context.Context, ch *amqp.Channel, queue string) (amqp.Queue, error) {
	state, err := await(ctx, ch, queue, func(q amqp.Queue) bool { return q.Consumers == 0 })
	if state.Consumers > 0 && ctx.Err() == nil {
		err = fmt.Errorf("queue %s has consumers (%d), which must stop first", queue, state.Consumers)
	}
	return state, err
}
