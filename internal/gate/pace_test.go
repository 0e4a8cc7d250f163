package gate

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheRateSpacesAttemptsAndADuplicateUsesNoneOfIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := addRoute(new(Gate), Limits{Concurrency: 64, Rate: 10}), time.Now()
		for i := range 21 {
			attempt(t.Context(), r, first(i), 0, NotRun)
			started, _ := attempt(t.Context(), r, first(i), 0, Succeeded)
			assert.Equal(t, time.Duration(i)*100*time.Millisecond, started.Sub(began))
		}

		time.Sleep(time.Hour)
		a, _ := attempt(t.Context(), r, first(1), 0, Succeeded)
		b, _ := attempt(t.Context(), r, first(2), 0, Succeeded)
		assert.Equal(t, 100*time.Millisecond, b.Sub(a), "a quiet hour saves up no burst")
	})
}

func TestALateTimerDoesNotSlowThePace(t *testing.T) {
	t.Parallel()
	p, began := newPace(1000), time.Now()
	for range 1000 {
		p.take(began, maxTime(p.next, began).Add(3*time.Millisecond))
	}
	assert.Equal(t, time.Second, p.next.Sub(began))
}

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
