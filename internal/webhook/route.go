package webhook

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/zeebo/xxh3"
)

// Route is a named subscription. Its queues, settings and metrics follow from its name.
type Route struct {
	Name       string // lower-case letters, digits and underscores
	Handler    message.NoPublishHandlerFunc
	Middleware []message.HandlerMiddleware // runs around each attempt, first outermost
	Policy
}

// Policy is how a route receives, runs and retries its events. A handler's options set it, and
// WEBHOOKS_ROUTE_<NAME>_* variables override them.
type Policy struct {
	Match       Patterns      `env:"MATCH" doc:"Topic patterns, such as stripe.invoice.* or github.#. Required with URL."`
	Retry       Schedule      `env:"RETRY" doc:"The waits between attempts, or none."`
	Timeout     time.Duration `env:"TIMEOUT" doc:"The time that one attempt may take."`
	Concurrency int           `env:"CONCURRENCY" doc:"Attempts at once, on each replica."`
	Prefetch    int           `env:"PREFETCH" doc:"Events held in memory. Follows from CONCURRENCY when unset."`
	Rate        Rate          `env:"RATE" doc:"The most calls that each replica makes, such as 100/s."`
	ContentType string        `env:"CONTENT_TYPE" doc:"The content type of messages that state none."`
	IDFrom      Field         `env:"ID_FROM" doc:"Where the event's id is: header:NAME or body:json.path."`
	OrderBy     Field         `env:"ORDER_BY" doc:"Events with one value here run in order: header:NAME or body:json.path."`
	Lanes       int           `env:"LANES" doc:"The queues that an ordered route spreads its keys over."`
	Pause       bool          `env:"PAUSE" doc:"Whether the route pauses while its endpoint is down."`
	Exchange    string        `env:"EXCHANGE" doc:"An existing exchange to bind to instead of ours."`
	Queue       string        `env:"QUEUE" doc:"An existing queue to consume as well as ours."`
}

// DefaultPolicy is what a route gets where neither an option nor a variable says otherwise.
func DefaultPolicy() Policy {
	return Policy{
		Retry:       Schedule{10 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute, 2 * time.Hour},
		Timeout:     30 * time.Second,
		Concurrency: 64,
		ContentType: "application/json",
		Lanes:       1,
		Pause:       true,
	}
}

// Ordered reports whether events of one key must run in order.
func (p Policy) Ordered() bool { return p.OrderBy != "" }

// OrderKey returns the event's value of ORDER_BY, or "" if it has none.
func (p Policy) OrderKey(msg *message.Message, d *Delivery) string {
	body := d.BodyOf(msg)
	body.ContentType = cmp.Or(body.ContentType, p.ContentType)
	return p.OrderBy.In(Header(msg.Metadata), body)
}

// LaneOf returns the lane of an order key. Queued events rely on it, so it must never change.
//
// RabbitMQ's consistent-hash exchange would do the same, but a restarted broker may rebuild its ring differently, and a
// key would then overtake its own queued events.
func (p Policy) LaneOf(key string) int { return int(xxh3.HashString(key) % uint64(p.Lanes)) }

// On routes the events that match pattern to fn, with the body decoded into T. A body that does not decode, or whose
// Validate method fails, is parked as poison. In a pattern, * stands for one word and # for any number; a comma
// separates patterns.
func On[T any](name, pattern string, fn func(context.Context, Event[T]) error, opts ...Option) Route {
	return Raw(name, pattern, func(msg *message.Message) error {
		data, err := decode[T](msg)
		if err != nil {
			return Permanent(err)
		}
		return fn(msg.Context(), newEvent(msg, data))
	}, opts...)
}

// Raw routes the events that match pattern to a plain Watermill handler. [EventOf] describes its message.
func Raw(name, pattern string, fn message.NoPublishHandlerFunc, opts ...Option) Route {
	route := Route{Name: name, Handler: fn, Policy: DefaultPolicy()}
	route.Match = splitList(pattern)
	for _, opt := range opts {
		opt(&route)
	}
	return route
}

// Option changes a route's defaults.
type Option func(*Route)

// Retry sets the waits between attempts. With no waits, an event gets one attempt.
func Retry(waits ...time.Duration) Option { return func(r *Route) { r.Retry = waits } }

// Timeout sets the time that one attempt may take.
func Timeout(d time.Duration) Option { return func(r *Route) { r.Timeout = d } }

// Concurrency sets how many attempts run at once.
func Concurrency(n int) Option { return func(r *Route) { r.Concurrency = n } }

// Limit allows at most n attempts in each period.
func Limit(n int, period time.Duration) Option {
	return func(r *Route) { r.Rate = Rate(float64(n) / period.Seconds()) }
}

// IDFrom takes the event's id from "header:NAME" or "body:json.path".
func IDFrom(field Field) Option { return func(r *Route) { r.IDFrom = field } }

// OrderBy runs events that share a value of "header:NAME" or "body:json.path" one at a time, in order.
func OrderBy(field Field) Option { return func(r *Route) { r.OrderBy = field } }

// Use runs Watermill middleware around each of the route's attempts.
func Use(middleware ...message.HandlerMiddleware) Option {
	return func(r *Route) { r.Middleware = append(r.Middleware, middleware...) }
}

// splitList splits at commas, and ignores spaces and empty entries.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
