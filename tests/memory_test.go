package tests

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/tests/harness"
)

// sized returns the nth event of a key, with a body of the given size that begins with both.
func sized(key string, n, size int) amqp.Publishing {
	event := keyedEvent(key, n)
	event.Body = append(event.Body, bytes.Repeat([]byte{'\n'}, max(size-len(event.Body), 1))...)
	event.ContentType, event.Headers = "text/plain", amqp.Table{"key": key}
	return event
}

// sizedOf reads only a body's first line, since decoding megabytes is slow under the race detector.
func sizedOf(c harness.Call) keyed {
	var body io.Reader = bytes.NewReader(c.Body)
	if inflated, err := gzip.NewReader(bytes.NewReader(c.Body)); err == nil {
		body = inflated
	}
	c.Body, _ = bufio.NewReader(body).ReadBytes('\n')
	return keyedOf(c)
}

// gzipped labels the body as JSON too, since a worker inflates only what it has to read.
func gzipped(event amqp.Publishing) amqp.Publishing {
	var small bytes.Buffer
	w, _ := gzip.NewWriterLevel(&small, gzip.BestSpeed)
	_, _ = w.Write(event.Body)
	_ = w.Close()
	event.Body, event.ContentType, event.ContentEncoding = small.Bytes(), "application/json", "gzip"
	return event
}

// The budget, GOMEMLIMIT and the limit are a quarter of those that the manifest runs with, and each backlog is larger
// than the limit. The race detector multiplies the resident size, so this measures the heap; the drill's large-backlog
// measures the resident size, at full scale.
func TestABacklogOfAnyShapeStaysWithinTheMemoryLimit(t *testing.T) {
	t.Parallel()
	const budget, goLimit, limit = "32MiB", "100MiB", 128 << 20
	const large, small = 1_250_000, 100
	for name, shape := range map[string]struct {
		routes, events int
		orderBy        string
		event          func(i int) amqp.Publishing
	}{
		"large bodies": {1, 150, "", func(i int) amqp.Publishing { return sized(strconv.Itoa(i), 0, large) }},
		"many routes":  {12, 256, "", func(i int) amqp.Publishing { return sized(strconv.Itoa(i), 0, 50_000) }},
		"bodies that inflate": {1, 64, "", func(i int) amqp.Publishing {
			return gzipped(sized(strconv.Itoa(i), 0, 7_500_000))
		}},
		"large after small, in order": {1, 450, "header:key", func(i int) amqp.Publishing {
			return sized(strconv.Itoa(i%30), i/30, []int{small, large}[i/300])
		}},
	} {
		// One at a time, since the downstream keeps every body.
		t.Run(name, func(t *testing.T) {
			rig := harness.New(t)
			rig.Env["MEMORY_BUDGET"], rig.RawEnv = budget, []string{"GOMEMLIMIT=" + goLimit}
			delivered := map[string]*sequence{}
			for i := range shape.routes {
				route := fmt.Sprint("r", i)
				rig.Route(route, harness.Env{"RETRY": "none", "ORDER_BY": shape.orderBy})
				delivered["/"+route] = newSequence()
			}
			answer := make(chan struct{})
			rig.Downstream.Handle(func(_ http.ResponseWriter, c harness.Call) {
				if len(c.Body) == small || hold(c, answer) && c.Linger(100*time.Millisecond) {
					delivered[c.Path].see(sizedOf(c), true)
				}
			})
			rig.Start().Stop()
			rig.Broker.PublishN(rig.Namespace, "e", shape.events, shape.event)

			worker := rig.Start()
			rig.Downstream.WaitCalls(1)
			worker.WaitIdle()
			close(answer)
			for _, route := range delivered {
				route.wait(t, shape.events)
			}

			// The heap's address space never shrinks, so this is its peak.
			peak := worker.Metric("go_memstats_heap_sys_bytes")
			t.Logf("the heap peaked at %.0f MiB", peak/(1<<20))
			require.Positive(t, peak)
			require.Less(t, peak, float64(limit))
			scrapeShows(t, worker, scraped{"memory_held_bytes": 0})
			assert.Len(t, rig.Downstream.Calls(), shape.routes*shape.events, "handing events back repeats no call")
			assert.Zero(t, worker.Metric("webhooks_events_total", `outcome="parked"`))
		})
	}
}

func TestBodiesLargerThanTheBudgetRunOneAtATimeAndThePrefetchRecovers(t *testing.T) {
	t.Parallel()
	const oversized, size, prefetch = 4, 10 << 20, "route_prefetch{route=r}"
	rig := harness.New(t)
	rig.Env["MEMORY_BUDGET"] = "8MiB"
	rig.Route("r", harness.Env{"RETRY": "none"})
	var running overlap
	rig.Downstream.Handle(func(_ http.ResponseWriter, c harness.Call) {
		if len(c.Body) == size {
			defer running.enter()()
			c.Linger(500 * time.Millisecond)
		}
	})
	worker := rig.Start()
	wide := scrapeUntil(t, worker, "the prefetch", func(s scraped) bool { return s[prefetch] > 0 })[prefetch]

	rig.Broker.PublishN(rig.Namespace, "e", oversized, func(i int) amqp.Publishing { return sized("large", i, size) })
	scrapeUntil(t, worker, "the prefetch to narrow", func(s scraped) bool { return s[prefetch] < wide })
	scrapeShows(t, worker, scraped{"events_total{outcome=done,reason=,route=r}": oversized})
	assert.Equal(t, 1, running.most(), "oversized bodies at once")

	sent := 0
	scrapeUntil(t, worker, "the prefetch to widen", func(s scraped) bool {
		rig.Broker.PublishN(rig.Namespace, "e", 20, func(i int) amqp.Publishing { return numbered(sent + i) })
		sent += 20
		return s[prefetch] >= wide
	})
	scrapeShows(t, worker, scraped{"events_total{outcome=done,reason=,route=r}": float64(oversized + sent)})
	assert.Len(t, rig.Downstream.Calls(), oversized+sent)
}

// A quorum queue puts what a channel hands back behind whatever is left of an earlier channel's events.
func TestOrderSurvivesARestartWhileMemoryIsShort(t *testing.T) {
	t.Parallel()
	// The budget holds 16 of these, so the worker has handed events back before it gets to the 20th.
	const events, size, stopAt = 60, 500_000, 20
	rig := harness.New(t)
	rig.Env["MEMORY_BUDGET"] = "8MiB"
	rig.Route("r", harness.Env{"ORDER_BY": "header:key"})
	order := newSequence()
	rig.Downstream.Handle(func(_ http.ResponseWriter, c harness.Call) {
		e := sizedOf(c)
		cutShort := e.N == stopAt && c.Nth == 1
		order.see(e, !cutShort)
		if cutShort {
			<-c.Gone
		}
	})
	rig.Start().Stop()
	rig.Broker.PublishN(rig.Namespace, "e", events, func(i int) amqp.Publishing { return sized("k", i, size) })

	worker := rig.Start()
	rig.Downstream.WaitCalls(stopAt + 1)
	worker.Restart()

	order.wait(t, events)
}
