package queues

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/wait"
)

// countPatience is how long we wait for a queue's counts to change.
const countPatience = 10 * time.Second

// await polls a queue's counts until they are as wanted.
func await(ctx context.Context, ch *amqp.Channel, queue string, wanted func(amqp.Queue) bool) (amqp.Queue, error) {
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		state, err := rabbit.Counts(ch, queue)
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
