package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
)

type invoice struct {
	Amount int `json:"amount"`
}

func (i *invoice) Validate() error {
	if i.Amount <= 0 {
		return errors.New("amount must be positive")
	}
	return nil
}

// handle runs a typed route on one body, and returns the event that its function was given.
func handle[T any](t *testing.T, body string) (got webhook.Event[T], err error) {
	t.Helper()
	route := webhook.On("billing", "#", func(_ context.Context, e webhook.Event[T]) error { got = e; return nil })
	d := &webhook.Attempt{ID: "evt_1", Key: "key", RoutingKey: "stripe.invoice.paid", Number: 2}
	msg := message.NewMessageWithContext(webhook.WithAttempt(t.Context(), d), "", []byte(body))
	msg.Metadata.Set("a", "b")
	err = route.Handler(msg)
	return got, err
}

func TestOnDecodesTheEvent(t *testing.T) {
	t.Parallel()
	event, err := handle[invoice](t, "\uFEFF"+`{"amount": 5, "other": 1}`)
	require.NoError(t, err)
	assert.Equal(t, webhook.Event[invoice]{
		ID: "evt_1", Key: "key", Source: "stripe", Type: "invoice.paid", Attempt: 2,
		Header: webhook.Header{"a": "b"}, Data: invoice{Amount: 5},
	}, event)
}

func TestOnParksWhatDoesNotDecodeOrValidate(t *testing.T) {
	t.Parallel()
	for body, says := range map[string]string{
		"":                                "not valid JSON",
		`{"amount":1} private`:            "at byte 14",
		`{"amount":"private"}`:            `JSON string at "amount"`,
		`{"amount":1234.5}`:               `JSON number at "amount"`,
		`{"amount":25000000000000000001}`: `JSON number at "amount"`,
		`{"amount":0}`:                    "amount must be positive",
		"null":                            "body is",
		strings.Repeat("[", 10<<20):       "not valid JSON",
	} {
		_, byValue := handle[invoice](t, body)
		_, byPointer := handle[*invoice](t, body)
		for _, err := range []error{byValue, byPointer} {
			require.ErrorContains(t, err, says)
			assert.True(t, webhook.IsPermanent(err))
			assert.NotRegexp(t, "private|1234", err.Error())
		}
	}
}

func TestErrorMarksCombine(t *testing.T) {
	t.Parallel()
	require.NoError(t, webhook.Permanent(webhook.Unavailable(webhook.RetryAfter(time.Second, nil))))

	cause := &webhook.StatusError{Code: 503, Excerpt: "private"}
	err := fmt.Errorf("bill: %w", webhook.RetryAfter(1000*time.Hour, webhook.Unavailable(cause)))
	require.ErrorIs(t, err, cause)
	require.EqualError(t, err, "bill: downstream answered 503")
	assert.True(t, webhook.IsUnavailable(err))
	assert.False(t, webhook.IsPermanent(err))
	assert.Equal(t, webhook.MaxRetryAfter, webhook.RetryDelay(err))
	assert.Zero(t, webhook.RetryDelay(cause))
}

func policy(opts ...webhook.Option) webhook.Policy { return webhook.Raw("r", "#", nil, opts...).Policy }

func TestPolicyProblems(t *testing.T) {
	t.Parallel()
	assert.Empty(t, policy(webhook.Retry(), webhook.Limit(1, time.Minute), webhook.OrderBy("body:id")).Problems())
	for name, option := range map[string]webhook.Option{
		"MATCH":       func(r *webhook.Route) { r.Match = nil },
		"RETRY":       webhook.Retry(0),
		"TIMEOUT":     webhook.Timeout(time.Hour),
		"CONCURRENCY": webhook.Concurrency(0),
		"PREFETCH":    func(r *webhook.Route) { r.Prefetch = 1 << 16 },
		"RATE":        webhook.Limit(1, time.Hour),
		"ID_FROM":     webhook.IDFrom("id"),
		"ORDER_BY":    webhook.OrderBy("body:"),
		"LANES":       func(r *webhook.Route) { r.Lanes = 2 },
		"QUEUE":       func(r *webhook.Route) { r.Queue, r.OrderBy = "theirs", "body:id" },
	} {
		assert.Equal(t, []string{name}, slices.Collect(maps.Keys(policy(option).Problems())))
	}
}

func TestCheckName(t *testing.T) {
	t.Parallel()
	require.NoError(t, webhook.CheckName("invoice_paid2"))
	for _, name := range []string{"", "Billing", "a.b", "a-b", "1a", "a\n", strings.Repeat("a", 65), "unrouted", "all"} {
		assert.Error(t, webhook.CheckName(name), name)
	}
}

func TestTiers(t *testing.T) {
	t.Parallel()
	schedule := webhook.Schedule{time.Minute, time.Second, time.Minute, time.Hour}
	assert.Equal(t, []time.Duration{time.Second, time.Minute, time.Hour}, schedule.Tiers())
	assert.Equal(t, time.Second, schedule.TierFor(0))
	assert.Equal(t, time.Minute, schedule.TierFor(time.Hour-1))
	assert.Equal(t, time.Hour, schedule.TierFor(time.Hour))
}
