package gate

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEventWaitsOnlyForItsOwnKey(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := addRoute(new(Gate), Limits{Concurrency: 1}), time.Now()
		head, handedBack, last, other := r.Enter("a"), r.Enter("a"), r.Enter("a"), r.Enter("b")
		require.NoError(t, other.AwaitOrder(t.Context()))
		assert.Zero(t, time.Since(began))

		handedBack.Leave()
		time.AfterFunc(time.Minute, func() {
			assert.Equal(t, 1, r.State().Waiting[Order])
			head.Leave()
		})
		require.NoError(t, last.AwaitOrder(t.Context()))
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestOneCopyOfAnIDWaitsAndTheRestAreSetAside(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := addRoute(new(Gate), Limits{Concurrency: 1}), time.Now()
		holder := r.Enter("")
		require.NoError(t, holder.AwaitID(t.Context(), "x"))

		for _, c := range []struct {
			orderKey string
			err      error
			after    time.Duration
		}{{"", nil, time.Minute}, {"", ErrSetAside, copyPatience}, {"k", nil, time.Minute}} {
			go func() {
				ticket := r.Enter(c.orderKey)
				defer ticket.ReleaseID()
				assert.Equal(t, c.err, ticket.AwaitID(t.Context(), "x"))
				assert.Equal(t, c.after, time.Since(began))
			}()
			synctest.Wait()
		}
		assert.Equal(t, 3, r.State().Waiting[ID])
		started, _ := attempt(t.Context(), r, first(1), 0, Succeeded)
		assert.Equal(t, began, started, "the copies hold no slot")

		time.Sleep(time.Minute)
		holder.ReleaseID()
		synctest.Wait()
		assert.Empty(t, r.ids)
	})
}
