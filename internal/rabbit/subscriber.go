package rabbit

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"

	"example.com/webhooks/internal/webhook"
)

// inflatedBudget bounds the bodies that a subscriber holds inflated, which the prefetch alone would not.
const inflatedBudget = 4 * webhook.MaxBody

// Subscriber is a Watermill subscriber that hands out a whole prefetch at once, from one consumer, and outlives lost
// connections and deleted queues. Each message's context carries its [delivery.Delivery], and ends when no new work
// should begin on it: at Drain, or when its channel is lost.
type Subscriber struct {
	conn   *Connection
	config SubscriberConfig
	log    *slog.Logger

	life     context.Context // ends at Close
	close    context.CancelFunc
	intake   context.Context // ends at Drain too
	drain    context.CancelFunc
	mu       sync.Mutex     // orders Subscribe against Drain and Close
	working  sync.WaitGroup // subscriptions that are not yet drained
	open     sync.WaitGroup // subscriptions whose Go channel is not yet closed
	inflated *semaphore.Weighted
	current  atomic.Pointer[session]
}

var _ message.Subscriber = (*Subscriber)(nil)

// SubscriberConfig is watermill-amqp's Config, and what is needed to make copies.
type SubscriberConfig struct {
	wamqp.Config
	Names     Names
	Publisher *Publisher
	Bound     string // the exchange that the route's patterns are bound to
	Lane      bool   // the queue has a single active consumer, and its order matters
}

// RouteConfig consumes the queue that a topic names, for a route. The builder runs before each consumer starts.
func RouteConfig(namespace string, route webhook.Route, builder Builder, publisher *Publisher) SubscriberConfig {
	config := SubscriberConfig{
		Config: wamqp.NewDurableQueueConfig(""),
		Names:  Names{Namespace: namespace, Route: route.Name}, Publisher: publisher,
		Bound: cmp.Or(route.Exchange, namespace), Lane: route.Ordered(),
	}
	config.Marshaler = Marshaler{}
	config.Consume.Qos.PrefetchCount = Prefetch(route.Policy)
	config.TopologyBuilder = builder
	return config
}

// NewSubscriber returns a subscriber on a connection that others may share.
func NewSubscriber(conn *Connection, config SubscriberConfig, log *slog.Logger) *Subscriber {
	s := &Subscriber{conn: conn, config: config, log: log, inflated: semaphore.NewWeighted(inflatedBudget)}
	s.life, s.close = context.WithCancel(context.Background())
	s.intake, s.drain = context.WithCancel(s.life)
	return s
}

// SubscribeInitialize declares the topic's topology without consuming.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	return s.conn.Do(s.life, func(ch *amqp.Channel) error { return s.declare(ch, topic) })
}

func (s *Subscriber) declare(ch *amqp.Channel, topic string) error {
	params := wamqp.BuildTopologyParams{
		Topic:        topic,
		QueueName:    s.config.Queue.GenerateName(topic),
		ExchangeName: s.config.Exchange.GenerateName(topic),
		RoutingKey:   s.config.QueueBind.GenerateRoutingKey(topic),
	}
	return s.config.TopologyBuilder.BuildTopology(ch, params, s.config.Config, watermill.NopLogger{})
}

// Subscribe consumes in the background. The channel stays open through every broker fault, because Watermill's router
// ends a handler for good when it closes.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.intake.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := endWith(ctx, s.life)
	intake, stopIntake := endWith(ctx, s.intake)
	out := make(chan *message.Message)
	sub := &subscription{Subscriber: s, topic: topic, out: out, life: ctx, intake: intake}

	s.working.Add(1)
	s.open.Go(func() {
		keepOpen(intake, s.log.With("queue", s.config.Queue.GenerateName(topic)), "cannot consume; trying again", sub.consume)
		sub.unsettled.Wait() // attempts that outlived their channel
		s.working.Done()

		<-ctx.Done()
		stopIntake()
		cancel()
		close(out)
	})
	return out, nil
}

// Consuming reports whether the latest subscription has a consumer on the broker.
func (s *Subscriber) Consuming() bool {
	current := s.current.Load()
	return current != nil && current.wanted.Err() == nil
}

// Drain stops handing out messages, and returns when those handed out are settled and the broker has their acks.
func (s *Subscriber) Drain() {
	s.mu.Lock()
	s.drain()
	s.mu.Unlock()
	s.working.Wait()
}

// Close stops at once. The broker takes back every message that was not yet acked.
func (s *Subscriber) Close() error {
	s.close()
	s.Drain()
	s.open.Wait()
	return nil
}

// endWith returns a child of ctx that also ends when other does.
func endWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
