package middleware

import (
	"context"
	"math"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/gate"
	"example.com/webhooks/internal/webhook"
)

func TestAnEventWaitsOutTheStoreAndAnotherReplicaUncharged(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, returning(errFailed), webhook.Concurrency(1))
		_, err := r.store.Claim(t.Context(), "r::1")
		require.NoError(t, err)
		r.store.failedClaims = 3
		time.AfterFunc(time.Hour, func() {
			assert.Equal(t, 1, r.Gate.State().Waiting[gate.ID])
			assert.True(t, r.deliver(event{id: "2"}).Ran, "it holds no slot")
			r.store.Release(t.Context(), "r::1")
		})

		fate := r.deliver(event{id: "1"})
		assert.Equal(t, webhook.Retried, fate.Outcome)
		assert.Equal(t, 1, fate.Spent)
	})
}

func TestAWaitEndsAtShutdown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, notCalled(t))
		r.store.failedClaims = math.MaxInt
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.Equal(t, webhook.Interrupted, r.deliver(event{ctx: ctx, id: "1"}).Outcome)
	})
}

func TestAnEndpointThatTurnsCallsAwayGetsNothingParkedEvenAfterARestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		turnAway := returning(webhook.Unavailable(errFailed))
		r := newRig(t, turnAway)
		var fate delivery.Fate
		for i := range 5 {
			fate = r.deliver(event{id: strconv.Itoa(i)})
		}
		for range 100 {
			require.Equal(t, webhook.Retried, fate.Outcome)
			require.Zero(t, fate.Spent)
			time.Sleep(time.Minute)
			fate = newRig(t, turnAway).deliver(event{id: "4", Delivery: delivery.Delivery{History: fate.History}})
		}
		assert.Len(t, fate.History, 2, "the first and the latest")
	})
}

func TestWithoutPauseEveryFailureIsCharged(t *testing.T) {
	t.Parallel()
	r := newRig(t, returning(webhook.Unavailable(errFailed)), func(route *webhook.Route) { route.Pause = false })
	for i := range 20 {
		assert.Equal(t, 1, r.deliver(event{id: strconv.Itoa(i)}).Spent)
	}
}

func TestWithoutTiersAnEarlyArrivalGoesRoundTheWorkQueue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, due := newRig(t, returning(nil), webhook.Retry()), time.Now().Add(1500*time.Millisecond)
		early := event{header: message.Metadata{
			webhook.HeaderCarried: "0", webhook.HeaderNotBefore: due.Format(time.RFC3339Nano),
		}}
		fate := r.deliver(early)
		assert.Equal(t, webhook.Deferred, fate.Outcome)
		assert.Equal(t, []time.Duration{500 * time.Millisecond, 0}, []time.Duration{fate.Wait, fate.Tier})

		assert.Equal(t, webhook.Done, r.deliver(early).Outcome)
		assert.Zero(t, time.Until(due))
	})
}
