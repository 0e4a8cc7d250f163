// Package pipeline lists the middleware that an event passes through, in order. The worker and webhooktest both run it.
package pipeline

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/middleware"
	"example.com/webhooks/internal/order"
	"example.com/webhooks/internal/outage"
	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

// Config is what the routes of one process share.
type Config struct {
	// Life ends when running attempts must stop: at the end of a shutdown's grace time.
	Life      context.Context
	Namespace string
	Store     store.Store
	Retention time.Duration // the store's
	Log       *slog.Logger

	// These are optional.
	Scrub    func(string) string       // masks secrets in a failure's text
	Observe  middleware.Observer       // is told of every fate
	Trace    message.HandlerMiddleware // runs around each attempt
	Forwards map[string]bool           // the routes whose handler is the forwarder
}

// Pipeline builds each route's chain.
type Pipeline struct {
	config  Config
	crashes message.HandlerMiddleware
	log     middleware.Observer
}

// New returns a pipeline.
func New(config Config) *Pipeline {
	if config.Scrub == nil {
		config.Scrub = func(text string) string { return text }
	}
	crashes := middleware.Crashes(config.Life, config.Store)
	return &Pipeline{config: config, crashes: crashes, log: middleware.Log(config.Log)}
}

// Chain is one route's middleware and handler. All of the route's queues share it, and so its slots and its rate.
type Chain struct {
	Middleware []message.HandlerMiddleware // outermost first
	Handler    message.NoPublishHandlerFunc
	Breaker    *outage.Breaker
}

// Chain returns the route's chain.
func (p *Pipeline) Chain(route webhook.Route) Chain {
	life, keys := p.config.Life, p.config.Store
	names := rabbit.Names{Namespace: p.config.Namespace, Route: route.Name}
	breaker := outage.NewBreaker(route.Concurrency, p.config.Log.With("route", route.Name))

	// The forwarder alone needs no isolating: it changes nothing, and returns when its context ends.
	forwarderAlone := p.config.Forwards[route.Name] && len(route.Middleware) == 0 && p.config.Trace == nil

	list := []message.HandlerMiddleware{
		// Once for each delivery.
		middleware.Identify(route),
		middleware.Observe(p.observe),
		middleware.AckAfterSuccess(),
		middleware.Budget(names),
		when(route.Lanes > 1, order.Sort(names.Queue(), route.Policy)),
		when(route.Ordered(), order.RetryInPlace(life, keys, p.config.Retention, p.observe)),

		// Once for each fate.
		middleware.Decide(route.Retry, p.config.Scrub),
		middleware.Poison(),
		middleware.Match(route.Match),
		middleware.Hold(),

		// Once for each try at an attempt.
		middleware.Slots(route.Concurrency),
		middleware.Idempotency(life, keys),
		when(route.Pause, breaker.Middleware()),
		when(route.Rate > 0, middleware.Rate(route.Rate)),
		p.crashes,
		middleware.Attempt(life, route.Timeout),
		when(!forwarderAlone, middleware.Isolate(route.Timeout)),
		middleware.Recover(),
		p.config.Trace,
	}
	list = slices.DeleteFunc(append(list, route.Middleware...), func(m message.HandlerMiddleware) bool { return m == nil })
	return Chain{Middleware: list, Handler: route.Handler, Breaker: breaker}
}

func when(wanted bool, m message.HandlerMiddleware) message.HandlerMiddleware {
	if !wanted {
		return nil
	}
	return m
}

func (p *Pipeline) observe(d *delivery.Delivery) {
	p.log(d)
	if p.config.Observe != nil {
		p.config.Observe(d)
	}
}

// Handle passes one message through the chain as the router would, and reports whether the router would ack it. The
// message's context must carry a [delivery.Delivery], whose Fate then tells the rest.
func (c Chain) Handle(msg *message.Message) (acked bool) {
	handler := func(msg *message.Message) ([]*message.Message, error) { return nil, c.Handler(msg) }
	for _, m := range slices.Backward(c.Middleware) {
		handler = m(handler)
	}
	_, err := handler(msg)
	return err == nil
}
