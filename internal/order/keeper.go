// Package order runs the events of one key one at a time, in the order the broker received them.
//
// A [Keeper] holds each event back until the one before it is acked, [RetryInPlace] keeps a failed event at the head of
// its key, and [Sort] spreads keys over lanes. docs/ordering.md has the guarantee and its price.
package order

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// Keeper is a Watermill subscriber that passes on one message of each key at a time. The order has to be kept here,
// because the router starts a goroutine for each message.
type Keeper struct {
	message.Subscriber
	policy webhook.Policy

	mu   sync.Mutex
	keys map[string][]*message.Message // for each key with an event under way, those that wait behind it
	held int
}

// NewKeeper orders the messages of one lane. It outlives the lane's channel, so events that are redelivered after a
// reconnect still wait for an attempt that began before it.
func NewKeeper(lane message.Subscriber, policy webhook.Policy) *Keeper {
	return &Keeper{Subscriber: lane, policy: policy, keys: map[string][]*message.Message{}}
}

// Held returns how many events wait behind their key's first, and whether they have filled the prefetch, so that the
// lane can take no event of another key although it has slots to spare.
func (k *Keeper) Held() (held int, full bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.held, k.held > 0 && k.held+len(k.keys) >= rabbit.Prefetch(k.policy) && len(k.keys) < k.policy.Concurrency
}

// Subscribe implements [message.Subscriber].
func (k *Keeper) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in, err := k.Subscriber.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	out := make(chan *message.Message)
	go func() {
		var keys sync.WaitGroup
		for msg := range in {
			switch key := k.keyOf(msg); {
			case key == "":
				out <- msg
			case k.lead(key, msg):
				keys.Go(func() { k.run(key, msg, out) })
			}
		}
		keys.Wait()
		close(out)
	}()
	return out, nil
}

func (k *Keeper) keyOf(msg *message.Message) string {
	d := delivery.Of(msg.Context())
	d.OrderKey = delivery.OrderKey(k.policy, msg, d)
	return d.OrderKey
}

// lead reports whether msg is the first of its key, and otherwise queues it.
func (k *Keeper) lead(key string, msg *message.Message) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	waiting, busy := k.keys[key]
	if busy {
		waiting = append(waiting, msg)
		k.held++
	}
	k.keys[key] = waiting
	return !busy
}

// run passes on a key's messages until none waits. A nack means that the channel is ending, and then the messages
// behind it have ended contexts too: they go back unrun, and the broker hands them all out again in order.
func (k *Keeper) run(key string, msg *message.Message, out chan<- *message.Message) {
	for ; msg != nil; msg = k.next(key) {
		if msg.Context().Err() != nil {
			msg.Nack()
			continue
		}
		out <- msg
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
		}
	}
}

func (k *Keeper) next(key string) *message.Message {
	k.mu.Lock()
	defer k.mu.Unlock()
	waiting := k.keys[key]
	if len(waiting) == 0 {
		delete(k.keys, key)
		return nil
	}
	msg := waiting[0]
	waiting[0] = nil
	k.keys[key] = waiting[1:]
	k.held--
	return msg
}
