package webhook_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
)

type recordingBroker struct {
	ids []string
	err error
}

func (b *recordingBroker) send(_ string, msg *message.Message) error {
	b.ids = append(b.ids, msg.UUID)
	return b.err
}

func TestFollowUpIDsRepeatWithTheAttempt(t *testing.T) {
	t.Parallel()
	attempt := func(key string) []string {
		broker := &recordingBroker{}
		d := &webhook.Attempt{Key: key, Publish: broker.send}
		for range 2 {
			require.NoError(t, webhook.Publish(webhook.WithAttempt(t.Context(), d), "a.b", 1))
		}
		return broker.ids
	}
	first := attempt("parent")
	assert.NotEqual(t, first[0], first[1])
	assert.Equal(t, first, attempt("parent"))
	assert.NotContains(t, attempt("other"), first[0])
}

func TestPublishFailures(t *testing.T) {
	t.Parallel()
	publish := func(brokerErr error, data any) error {
		ctx := webhook.WithAttempt(t.Context(), &webhook.Attempt{Publish: (&recordingBroker{err: brokerErr}).send})
		return webhook.Publish(ctx, "a.b", data)
	}
	assert.True(t, webhook.IsPermanent(publish(nil, make(chan int))))
	assert.True(t, webhook.IsPermanent(publish(webhook.ErrTooLarge, 1)))
	assert.False(t, webhook.IsPermanent(publish(webhook.ErrBrokerDown, 1)))
	require.ErrorIs(t, publish(webhook.ErrBrokerDown, 1), webhook.ErrBrokerDown)
	require.ErrorContains(t, webhook.Publish(t.Context(), "a.b", 1), "needs the context")
}
