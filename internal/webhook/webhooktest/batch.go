package webhooktest

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/webhook"
)

// DeliverBatch hands several events at once to the route that matches their routing key, on a worker of its own.
func DeliverBatch(tb testing.TB, routes []webhook.Route, routingKey string, bodies []string, opts ...Option) []Result {
	tb.Helper()
	return NewWorker(tb, routes).DeliverBatch(routingKey, bodies, opts...)
}

// DeliverBatch is [Worker.Deliver] for events that are all waiting when the route gets to them, and so reach a batch
// handler together, in this order. The options apply to each, and an [ID] gets the endings -1, -2 and so on.
func (w *Worker) DeliverBatch(routingKey string, bodies []string, opts ...Option) []Result {
	w.tb.Helper()
	e := w.newEvent(routingKey, "", opts)
	route := w.chains[e.route].Gate

	// The route has one slot, which is taken until every event waits for it.
	blocker := route.Enter("")
	if err := blocker.Start(w.tb.Context(), gate.Request{}); err != nil {
		w.tb.Fatal(err)
	}
	results := make([]Result, len(bodies))
	var running sync.WaitGroup
	var returned atomic.Int32
	for i, body := range bodies {
		one := e
		one.id, one.body = e.id+"-"+strconv.Itoa(i+1), body
		running.Go(func() {
			results[i] = w.run(one, delivery.Delivery{})
			returned.Add(1)
		})
		for int(returned.Load())+waiting(route) <= i {
			time.Sleep(10 * time.Microsecond)
		}
	}
	blocker.Finish(gate.NotRun)
	running.Wait()
	return results
}

func waiting(route *gate.Route) (events int) {
	for _, n := range route.State().Waiting {
		events += n
	}
	return events
}
