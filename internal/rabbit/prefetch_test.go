package rabbit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/webhook"
)

func TestPrefetchFitsInTheAcknowledgementTimeout(t *testing.T) {
	t.Parallel()
	policy := func(opts ...webhook.Option) webhook.Policy { return webhook.Raw("r", "#", nil, opts...).Policy }
	assert.Greater(t, Prefetch(policy()), policy().Concurrency)
	assert.Equal(t, 64, Prefetch(policy(webhook.Timeout(20*time.Minute))))
	assert.Equal(t, 24, Prefetch(policy(webhook.Limit(1, time.Minute))))
	assert.Equal(t, 1, Prefetch(policy(webhook.Limit(1, 20*time.Minute), webhook.Timeout(20*time.Minute))))
	assert.Greater(t, Prefetch(policy(webhook.OrderBy("body:id"))), 1000)
}
