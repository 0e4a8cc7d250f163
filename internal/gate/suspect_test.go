package gate

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOtherRoutesWaitForOneSuspectsAttemptAtMost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const slow = 30 * time.Second
		g := new(Gate)
		crashed, alsoSlow, fast := addRoute(g, Limits{Concurrency: 64}), addRoute(g, Limits{Concurrency: 4}),
			addRoute(g, Limits{Concurrency: 64})
		var events sync.WaitGroup
		for i := range 64 {
			events.Go(func() { attempt(t.Context(), crashed, first(i), slow, Succeeded) })
			events.Go(func() { attempt(t.Context(), alsoSlow, first(i), slow, Succeeded) })
		}
		synctest.Wait()
		for range 64 {
			events.Go(func() { attempt(t.Context(), crashed, Request{Alone: true}, slow, Succeeded) })
		}

		for i := range 1000 {
			events.Go(func() {
				arrived := time.Now()
				started, _ := attempt(t.Context(), fast, first(i), 10*time.Millisecond, Succeeded)
				assert.LessOrEqual(t, started.Sub(arrived), slow+time.Second)
			})
			time.Sleep(time.Second)
		}
		events.Wait()
	})
}

func TestSuspectsFollowEachOtherInAQuietProcess(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := addRoute(new(Gate), Limits{Concurrency: 64}), time.Now()
		var events sync.WaitGroup
		for range 10 {
			events.Go(func() { attempt(t.Context(), r, Request{Alone: true}, time.Second, Succeeded) })
		}
		synctest.Wait()
		assert.Equal(t, 9, r.State().Waiting[Suspect])
		events.Wait()
		assert.Equal(t, 10*time.Second+9*quietTime, time.Since(began))
	})
}

// The suspect's follow-up event waits for room in the queue of a route that is waiting for the suspect.
func TestARoundOfIsolationCannotLastForEver(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, began := new(Gate), time.Now()
		suspect, other := addRoute(g, Limits{Concurrency: 1}).Enter(""), addRoute(g, Limits{Concurrency: 1})
		require.NoError(t, suspect.Start(t.Context(), Request{Alone: true}))
		started, _ := attempt(t.Context(), other, first(1), 0, Succeeded)
		assert.Equal(t, 4*time.Minute, started.Sub(began))
		suspect.Finish(Succeeded)
	})
}
