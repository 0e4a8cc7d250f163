package middleware

import (
	"context"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/goleak"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errFailed = errors.New("failed")

// event returns a first attempt at an event with a producer's id.
func event(ctx context.Context, id, body string) (*message.Message, *delivery.Delivery) {
	d := &delivery.Delivery{Route: "billing", ID: id, Key: "billing::" + id, RoutingKey: "a.b", Attempt: 1}
	return message.NewMessageWithContext(delivery.With(ctx, d), "", []byte(body)), d
}

// through passes msg through one middleware to next.
func through(m message.HandlerMiddleware, msg *message.Message, next Next) error {
	_, err := m(func(msg *message.Message) ([]*message.Message, error) { return nil, next(msg) })(msg)
	return err
}

func returning(err error) Next { return func(*message.Message) error { return err } }

func notCalled(t *testing.T) Next {
	return func(*message.Message) error {
		t.Error("the handler ran")
		return nil
	}
}

func newStore(t *testing.T) store.Store {
	keys := store.NewMemory()
	t.Cleanup(func() { _ = keys.Close() })
	return keys
}
