// Package status counts what is in each route's queues. The command line, the console and the metrics all read it.
package status

import (
	"context"
	"fmt"
	"slices"

	"example.com/webhooks/internal/rabbit"
	"example.com/webhooks/internal/webhook"
)

// Route is the state of one route's queues, or of those for [webhook.Unrouted] events.
type Route struct {
	Name string `json:"route"`
	// Waiting counts the work queue, the lanes and an adopted queue. AMQP does not count what a worker has prefetched.
	Waiting int `json:"waiting"`
	// Retrying has the tiers of the current schedule, shortest first. AMQP cannot list those of an earlier one.
	Retrying []Tier `json:"retrying"`
	// Parked is nil while someone reads the DLQ, which then looks empty however much it holds. For unrouted events it
	// is nil while either of their queues is read, and Waiting may be too low then.
	Parked *int `json:"parked"`
	// Consumers counts those of the work queue: one for each replica that runs the route, but for an ordered
	// route only the active one.
	Consumers int `json:"consumers"`
	// Missing names the queues that the settings call for and the broker lacks. They count as empty.
	Missing []string `json:"missing,omitempty"`
}

// Tier is the number of events that wait in one retry tier.
type Tier struct {
	Wait   string `json:"wait"` // as in the queue's name, such as 10s
	Events int    `json:"events"`
}

// Read returns the state of each route, in order, and last that of the unrouted events. It changes nothing.
func Read(ctx context.Context, conn *rabbit.Connection, namespace string, routes []webhook.Route) ([]Route, error) {
	states := make([]Route, 0, len(routes)+1)
	for _, route := range append(slices.Clip(routes), webhook.Route{Name: webhook.Unrouted}) {
		state, err := readRoute(ctx, conn, rabbit.Names{Namespace: namespace, Route: route.Name}, route.Policy)
		if err != nil {
			return nil, fmt.Errorf("count the queues of %s: %w", route.Name, err)
		}
		states = append(states, state)
	}
	return states, nil
}

func readRoute(ctx context.Context, conn *rabbit.Connection, names rabbit.Names, policy webhook.Policy) (Route, error) {
	route := Route{Name: names.Route, Retrying: []Tier{}}
	inspect := func(queue string) (rabbit.QueueState, error) {
		state, err := conn.Inspect(ctx, queue)
		if !state.Exists {
			route.Missing = append(route.Missing, queue)
		}
		return state, err
	}

	for _, queue := range names.Consumed(policy) {
		state, err := inspect(queue)
		if err != nil {
			return route, err
		}
		route.Waiting += state.Ready
		if queue == names.Queue() {
			route.Consumers = state.Consumers
		}
	}
	for _, wait := range policy.Retry.Tiers() {
		state, err := inspect(names.Tier(wait))
		if err != nil {
			return route, err
		}
		route.Retrying = append(route.Retrying, Tier{Wait: webhook.FormatWait(wait), Events: state.Ready})
	}
	dlq, err := inspect(names.DLQ())
	// A quorum queue counts whoever holds one of its messages as a consumer, and no worker consumes these two.
	if dlq.Consumers == 0 && (names.Route != webhook.Unrouted || route.Consumers == 0) {
		route.Parked = &dlq.Ready
	}
	return route, err
}
