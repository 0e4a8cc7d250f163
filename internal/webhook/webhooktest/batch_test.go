package webhooktest_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/internal/webhook/webhooktest"
)

func TestABatchArrivesWholeAndEachEventHasItsOwnResult(t *testing.T) {
	t.Parallel()
	var batches [][]int
	routes := []webhook.Route{webhook.OnBatch("r", "#", func(ctx context.Context, events []webhook.Event[int]) error {
		assert.ErrorIs(t, webhook.Publish(ctx, "seen", 0), webhook.ErrNoEvent)
		var batch []int
		errs := make(webhook.BatchErrors, len(events))
		for i, e := range events {
			batch = append(batch, e.Data)
			if errs[i] = errors.New("odd"); e.Data%2 == 0 || e.Attempt > 1 {
				errs[i] = webhook.Publish(e.Context(ctx), "seen", e.Data)
			}
		}
		batches = append(batches, batch)
		return errs
	}, webhook.BatchSize(4))}

	results := webhooktest.DeliverBatch(t, routes, "a.b", []string{"0", "1", "{", "2", "4"})
	assert.Equal(t, [][]int{{0, 1, 2}, {4}}, batches)
	var outcomes []webhook.Outcome
	for _, result := range results {
		outcomes = append(outcomes, result.Outcome)
	}
	assert.Equal(t, []webhook.Outcome{webhook.Done, webhook.Retried, webhook.Parked, webhook.Done, webhook.Done}, outcomes)
	assert.Equal(t, "2", results[3].Published[0].Body)
	assert.NotEqual(t, results[0].Published[0].ID, results[3].Published[0].ID)
	assert.Equal(t, webhook.Done, results[1].Next().Outcome)
	assert.Equal(t, webhook.Duplicate, results[0].Redeliver().Outcome)
}

func TestOneBadEventAmongFiveHundredIsParkedAlone(t *testing.T) {
	t.Parallel()
	calls := 0
	routes := []webhook.Route{webhook.OnBatch("r", "#", func(_ context.Context, events []webhook.Event[int]) error {
		calls++
		if slices.ContainsFunc(events, func(e webhook.Event[int]) bool { return e.Data == 123 }) {
			return webhook.Permanent(errors.New("bad"))
		}
		return nil
	})}
	bodies := make([]string, 500)
	for i := range bodies {
		bodies[i] = strconv.Itoa(i)
	}
	for i, result := range webhooktest.DeliverBatch(t, routes, "a.b", bodies) {
		require.Equal(t, map[bool]webhook.Outcome{true: webhook.Parked, false: webhook.Done}[i == 123], result.Outcome)
		require.Equal(t, 1, result.Attempt)
	}
	assert.Less(t, calls, 50, "the batch is halved, not taken apart")
}

func TestFaultsLastForOneDelivery(t *testing.T) {
	t.Parallel()
	runs, refused := 0, errors.New("refused")
	routes := []webhook.Route{webhook.On("r", "#", func(ctx context.Context, _ webhook.Event[int]) error {
		runs++
		return webhook.Publish(ctx, "seen", 0)
	})}

	crashed := webhooktest.Deliver(t, routes, "a.b", "1", webhooktest.Crash())
	require.Equal(t, webhook.Interrupted, crashed.Outcome)
	again := crashed.Redeliver()
	assert.Equal(t, webhook.Done, again.Outcome)
	assert.Equal(t, crashed.Published, again.Published, "the repeat has the same id")
	assert.Equal(t, webhook.Duplicate, again.Redeliver().Outcome)
	assert.Equal(t, 2, runs)

	failed := webhooktest.Deliver(t, routes, "a.b", "1", webhooktest.FailPublish(refused))
	require.ErrorIs(t, failed.Err, refused)
	assert.Empty(t, failed.Published)
	assert.Len(t, failed.Next().Published, 1)
}
