package gate

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func takeDown(t *testing.T, r *Route) {
	t.Helper()
	for i := range eventsToPause {
		_, down := attempt(t.Context(), r, first(i), 0, Unavailable)
		require.Equal(t, i == eventsToPause-1, down)
	}
}

func TestWhatIsNoEvidenceOfAnOutage(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]func(i int) (Request, Verdict){
		"retries":            func(i int) (Request, Verdict) { return Request{ID: first(i).ID}, Unavailable },
		"copies of one id":   func(int) (Request, Verdict) { return first(0), Unavailable },
		"events' own faults": func(i int) (Request, Verdict) { return first(i), Failed },
		"successes between": func(i int) (Request, Verdict) {
			return first(i), map[bool]Verdict{true: Succeeded, false: Unavailable}[i%eventsToPause == 0]
		},
	} {
		r := addRoute(new(Gate), Limits{Concurrency: 1})
		for i := range 100 {
			request, verdict := event(i)
			_, down := attempt(t.Context(), r, request, 0, verdict)
			require.False(t, down, name)
		}
	}
}

func TestARouteThatIsDownTriesFirstAttemptsFirstAndASuccessEndsIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := addRoute(new(Gate), Limits{Concurrency: 64}), time.Now()
		takeDown(t, r)
		var events sync.WaitGroup
		enqueue := func(request Request, verdict Verdict, want time.Duration) {
			events.Go(func() {
				started, _ := attempt(t.Context(), r, request, 0, verdict)
				assert.Equal(t, want, started.Sub(began))
			})
			synctest.Wait()
		}
		for range 20 {
			enqueue(Request{ID: "a retry"}, Unavailable, 300*time.Millisecond)
		}
		enqueue(first(10), Unavailable, 100*time.Millisecond)
		enqueue(first(11), Failed, 200*time.Millisecond)
		enqueue(first(12), Succeeded, 300*time.Millisecond)
		assert.Equal(t, 23, r.State().Waiting[Outage])

		events.Wait()
		assert.False(t, r.State().Down)
	})
}

func TestARouteThatIsDownKeepsBelowItsRate(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := addRoute(new(Gate), Limits{Concurrency: 64, Rate: 1})
		takeDown(t, r)
		began := time.Now()
		started, _ := attempt(t.Context(), r, first(9), 0, Unavailable)
		assert.Equal(t, time.Second, started.Sub(began))
	})
}

func TestAnEventRemembersAnOutageUntilTheNextSuccess(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		restarted, repeat := addRoute(new(Gate), Limits{Concurrency: 1}), Request{ID: "1", DownAt: time.Now()}
		_, down := attempt(t.Context(), restarted, repeat, time.Second, Unavailable)
		assert.True(t, down)

		attempt(t.Context(), restarted, first(2), 0, Succeeded)
		_, down = attempt(t.Context(), restarted, repeat, 0, Unavailable)
		assert.False(t, down)
	})
}
