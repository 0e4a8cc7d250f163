package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/wait"
	"example.com/webhooks/internal/webhook"
)

const (
	// lockPatience covers a predecessor whose connection the broker has not finished closing.
	lockPatience = 3 * time.Second
	// redeclareEvery bounds how long a deleted exchange, binding or DLQ stays missing when nothing trips over it.
	redeclareEvery = 30 * time.Second
)

// Broker is the process's two connections. Consumers have their own, so acks flow while an alarm blocks publishing.
type Broker struct {
	Consumers *rabbit.Connection
	Publisher *rabbit.Publisher

	settings Settings
	routes   []webhook.Route
	log      *slog.Logger
}

func newBroker(s Settings, routes []webhook.Route, log *slog.Logger) *Broker {
	b := &Broker{settings: s, routes: routes, log: log}
	b.Consumers = rabbit.NewConsumerConnection(s.Broker, "consumers", log)
	config := rabbit.PublisherConfig(s.Broker.Namespace, b.builder(routes...))
	b.Publisher = rabbit.NewPublisher(rabbit.NewConnection(s.Broker, "publisher", log), config, log)
	return b
}

func (b *Broker) builder(routes ...webhook.Route) rabbit.Builder {
	return rabbit.Builder{
		Topology:   rabbit.NewTopology(b.settings.Broker.Namespace, routes...),
		VerifyOnly: !b.settings.Broker.Declare,
		Guard:      func() error { return b.checkMigrations(context.Background(), routes) }, // Close ends it
	}
}

func (b *Broker) checkMigrations(ctx context.Context, routes []webhook.Route) error {
	for _, route := range append([]webhook.Route{{Name: webhook.Unrouted}}, routes...) {
		if err := b.Consumers.CheckMigration(ctx, b.settings.Broker.Names(route.Name)); err != nil {
			return err
		}
	}
	return nil
}

// lock keeps a second process with an embedded store of its own off the route.
func (b *Broker) lock(ctx context.Context, route webhook.Route) error {
	if !b.settings.Store.Embedded() {
		return nil
	}
	err := b.Consumers.Hold(ctx, b.settings.Broker.Names(route.Name))
	if errors.Is(err, rabbit.ErrLocked) {
		return fmt.Errorf("%w. It runs this route on an embedded store, and a second store would run events twice. "+
			"For replicas and rolling deploys, set WEBHOOKS_STORE_URL to Redis or Valkey", err)
	}
	return err
}

// Subscriber returns a subscriber that declares the route's topology, and takes its lock, before each consumer.
func (b *Broker) Subscriber(
	route webhook.Route, memory *rabbit.Memory, admit func(*message.Message, delivery.Delivery),
) *rabbit.Subscriber {
	builder := b.builder(route)
	migrations := builder.Guard
	builder.Guard = func() error { return errors.Join(migrations(), b.lock(context.Background(), route)) }
	config := rabbit.RouteConfig(b.settings.Broker, route, builder, b.Publisher)
	config.Memory, config.Admit = memory, admit
	return rabbit.NewSubscriber(b.Consumers, config, b.log.With("route", route.Name))
}

// Start waits for the broker, however long it takes, and declares the topology. It fails for what waiting cannot fix.
func (b *Broker) Start(ctx context.Context) error {
	var backoff wait.Backoff
	var lockedSince time.Time
	for refusals := 0; ; {
		err := b.prepare(ctx)
		switch {
		case err == nil:
			b.Publisher.Start()
			go b.keepDeclared(ctx)
			return nil
		case errors.Is(err, rabbit.ErrLocked):
			if lockedSince = cmp.Or(lockedSince, time.Now()); time.Since(lockedSince) > lockPatience {
				return err
			}
		case errors.As(err, new(*rabbit.RefusedError)):
			// A broker that dies in mid-handshake looks like a wrong password, but not twice.
			if refusals++; refusals == 2 {
				return err
			}
		case ctx.Err() == nil:
			refusals = 0
			b.log.Warn("waiting for the broker", "error", err)
		}
		if backoff.Sleep(ctx) != nil {
			return ctx.Err()
		}
	}
}

func (b *Broker) prepare(ctx context.Context) error {
	for _, route := range b.routes {
		if err := b.lock(ctx, route); err != nil {
			return fmt.Errorf("route %s: %w", route.Name, err)
		}
		if err := b.Consumers.CheckLanes(ctx, b.settings.Broker.Names(route.Name), route.Policy); err != nil {
			return err
		}
	}
	return b.Consumers.Declare(ctx, b.builder(b.routes...))
}

func (b *Broker) keepDeclared(ctx context.Context) {
	builder := b.builder(b.routes...)
	for wait.For(ctx, redeclareEvery) == nil {
		if err := b.Consumers.Declare(ctx, builder); errors.As(err, new(*rabbit.RefusedError)) {
			b.log.Error("cannot declare the topology", "error", err)
		}
	}
}

// Close closes both connections, within a second even if the broker does not answer.
func (b *Broker) Close() {
	var closing sync.WaitGroup
	closing.Go(b.Consumers.Close)
	closing.Go(func() { _ = b.Publisher.Close() })
	closing.Wait()
}
