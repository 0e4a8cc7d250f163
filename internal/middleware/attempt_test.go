package middleware

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/webhook"
)

func untilCancelled(msg *message.Message) error {
	<-msg.Context().Done()
	return msg.Context().Err()
}

// guarded is the three middlewares that stand between a route and its handler.
func guarded(life context.Context, timeout time.Duration) message.HandlerMiddleware {
	return func(handler message.HandlerFunc) message.HandlerFunc {
		return Attempt(life, timeout)(Isolate(timeout)(Recover()(handler)))
	}
}

func TestHowAnAttemptEnds(t *testing.T) {
	t.Parallel()
	sleep := func(d time.Duration) Next { return func(*message.Message) error { time.Sleep(d); return nil } }
	for want, handler := range map[string]Next{
		"":                    sleep(time.Minute + time.Second), // late, but a success must not be repeated
		"timed out after 1m":  untilCancelled,
		"ignores its context": sleep(time.Hour),
		"panic: boom":         func(*message.Message) error { panic("boom") },
		"nil pointer":         returning((*webhook.StatusError)(nil)),
		"ended its goroutine": func(*message.Message) error { runtime.Goexit(); return nil },
		"nacked":              func(msg *message.Message) error { msg.Nack(); return nil },
		"failed":              func(msg *message.Message) error { msg.Ack(); return errFailed },
	} {
		synctest.Test(t, func(t *testing.T) {
			msg, d := event(t.Context(), "1", "")
			if err := through(guarded(t.Context(), time.Minute), msg, handler); want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, want)
			}
			assert.Positive(t, d.Fate.Took)
			assert.True(t, msg.Nack(), "the handler cannot ack the original")
			time.Sleep(time.Hour)
		})
	}
}

func TestOnlyTheEndOfLifeCancelsAnAttempt(t *testing.T) {
	t.Parallel()
	life, abort := context.WithCancel(t.Context())
	session, lose := context.WithCancel(t.Context())
	msg, _ := event(session, "1", "")

	assert.ErrorIs(t, through(guarded(life, time.Hour), msg, func(msg *message.Message) error {
		lose()
		assert.NoError(t, msg.Context().Err())
		abort()
		return untilCancelled(msg)
	}), ErrInterrupted)
	assert.ErrorIs(t, through(guarded(t.Context(), time.Hour), msg, notCalled(t)), ErrInterrupted)
}

func TestAHandlersContextEndsWhenItReturns(t *testing.T) {
	t.Parallel()
	msg, _ := event(t.Context(), "1", "")
	given := make(chan context.Context, 1)
	assert.NoError(t, through(guarded(t.Context(), time.Hour), msg, func(msg *message.Message) error {
		given <- msg.Context()
		return nil
	}))
	assert.ErrorIs(t, (<-given).Err(), context.Canceled)
	assert.NoError(t, msg.Context().Err(), "the message has its own context back")
}
