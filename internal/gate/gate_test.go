package gate

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// These tests run on synctest's fake clock, so every time in them is exact.

func addRoute(g *Gate, limits Limits) *Route {
	limits.Timeout, limits.Pause = time.Minute, true
	return g.AddRoute(limits, slog.New(slog.DiscardHandler))
}

// attempt takes an event through the route. It returns when the attempt started, and whether the route is then down.
func attempt(ctx context.Context, r *Route, request Request, took time.Duration, verdict Verdict) (time.Time, bool) {
	ticket := r.Enter("")
	if ticket.Start(ctx, request) != nil {
		return time.Time{}, false
	}
	started := time.Now()
	time.Sleep(took)
	return started, ticket.Finish(verdict)
}

func first(i int) Request { return Request{ID: strconv.Itoa(i), First: true} }

func TestSlotsBoundAttemptsAndStartNoneAfterShutdown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := addRoute(new(Gate), Limits{Concurrency: 3})
		ctx, shutDown := context.WithCancel(t.Context())
		var started atomic.Int32
		var events sync.WaitGroup
		for i := range 10 {
			events.Go(func() {
				if at, _ := attempt(ctx, r, first(i), time.Second, Succeeded); !at.IsZero() {
					started.Add(1)
				}
			})
		}
		synctest.Wait()
		assert.Equal(t, 3, r.State().Running)
		assert.Equal(t, 7, r.State().Waiting[Slots])

		shutDown()
		events.Wait()
		assert.EqualValues(t, 3, started.Load())
		assert.Zero(t, r.State().Running+r.State().Waiting[Slots])
	})
}

func TestAbandonedHandlersAreBounded(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := addRoute(new(Gate), Limits{Concurrency: 1})
		var returned func()
		for i := range 64 {
			ticket := r.Enter("")
			require.NoError(t, ticket.Start(t.Context(), first(i)))
			returned = ticket.Abandon()
			ticket.Finish(Failed)
		}
		began := time.Now()
		time.AfterFunc(time.Hour, func() {
			assert.Equal(t, 64, r.State().Abandoned)
			assert.Equal(t, 1, r.State().Waiting[Abandoned])
			returned()
		})
		started, _ := attempt(t.Context(), r, first(64), 0, Succeeded)
		assert.Equal(t, time.Hour, started.Sub(began))
	})
}

// Whatever arrives, and however it ends, the rules hold together and every event that is not cancelled gets its turn.
func TestTheRulesHoldTogether(t *testing.T) {
	t.Parallel()
	type event struct {
		route, key, id, gap, took int
		verdict                   Verdict
		suspect, cancelled        bool
	}
	events := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) event {
		n := func(name string, most int) int { return rapid.IntRange(0, most).Draw(t, name) }
		return event{
			n("route", 1), n("key", 3), n("id", 9), n("gap", 20), n("took", 400),
			Verdict(n("verdict", int(Failed))), n("suspect", 7) == 0, n("cancelled", 7) == 0,
		}
	}), 1, 60)

	rapid.Check(t, func(t *rapid.T) {
		events := events.Draw(t, "events")
		rapid.SyncTest(t, func(t *rapid.T) {
			g := new(Gate)
			routes := []*Route{addRoute(g, Limits{Concurrency: 2}), addRoute(g, Limits{Concurrency: 5, Rate: 20})}
			var mu sync.Mutex
			running, lastOfKey := map[int]event{}, map[[2]int]int{}
			check := func(i int, e event) {
				mu.Lock()
				defer mu.Unlock()
				onRoute := 1
				for _, other := range running {
					assert.False(t, e.suspect || other.suspect, "a suspect runs alone")
					if other.route == e.route {
						onRoute++
						assert.NotEqual(t, other.id, e.id, "an id runs once at a time")
						assert.True(t, e.key == 0 || other.key != e.key, "a key runs once at a time")
					}
				}
				assert.LessOrEqual(t, onRoute, routes[e.route].limits.Concurrency)
				assert.True(t, e.key == 0 || lastOfKey[[2]int{e.route, e.key}] <= i, "a key keeps its order")
				running[i], lastOfKey[[2]int{e.route, e.key}] = e, i
			}

			var all sync.WaitGroup
			for i, e := range events {
				time.Sleep(time.Duration(e.gap) * time.Millisecond)
				ticket := routes[e.route].Enter([]string{"", "a", "b", "c"}[e.key])
				patience := map[bool]time.Duration{true: 100 * time.Millisecond, false: time.Hour}[e.cancelled]
				all.Go(func() {
					ctx, cancel := context.WithTimeout(context.Background(), patience)
					defer cancel()
					defer ticket.Leave()
					err := ticket.AwaitOrder(ctx)
					if err == nil {
						defer ticket.ReleaseID()
						err = ticket.AwaitID(ctx, strconv.Itoa(e.id))
					}
					if err == nil {
						err = ticket.Start(ctx, Request{ID: strconv.Itoa(e.id), First: true, Alone: e.suspect})
					}
					if err != nil {
						assert.True(t, e.cancelled || assert.ErrorIs(t, err, ErrSetAside))
						return
					}
					check(i, e)
					time.Sleep(time.Duration(e.took) * time.Millisecond)
					mu.Lock()
					delete(running, i)
					mu.Unlock()
					ticket.Finish(e.verdict)
				})
			}
			all.Wait()
			for _, r := range routes {
				assert.Zero(t, len(r.ids)+len(r.orderKeys)+r.running+r.ready.Len()+r.suspects.Len(), "nothing is left")
			}
		})
	})
}
