package rabbit

import (
	"fmt"
	"testing"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"

	"example.com/webhooks/internal/delivery"
)

// TestWatermillConformance runs Watermill's own suite, on watermill-amqp's stock Config: a queue for each topic and
// consumer group. It runs one message at a time, as the stock subscriber does, and with a route's prefetch.
func TestWatermillConformance(t *testing.T) {
	t.Parallel()
	for _, prefetch := range []int{1, 256} {
		t.Run(fmt.Sprint("prefetch ", prefetch), func(t *testing.T) {
			t.Parallel()
			testConformance(t, prefetch)
		})
	}
}

func testConformance(t *testing.T, prefetch int) {
	s := testSettings(t)
	inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
		config := wamqp.NewDurableTopicConfig("", s.Namespace, "")
		config.Marshaler = Marshaler{}
		config.Queue.GenerateName = func(topic string) string { return s.Namespace + "." + topic + group }
		config.Queue.Arguments = Arguments{"x-queue-type": "quorum", "x-delivery-limit": int64(workDeliveryLimit)}
		config.Consume.Qos.PrefetchCount = prefetch

		conn := NewConnection(s, "test", quiet)
		t.Cleanup(conn.Close)
		publisher := NewPublisher(NewConnection(s, "test", quiet), config, quiet)
		publisher.Start()
		return publisher, NewSubscriber(conn, SubscriberConfig{
			Config: config, Memory: NewMemory(128<<20, 1), Admit: func(*message.Message, delivery.Delivery) {},
		}, quiet)
	}
	features := tests.Features{ConsumerGroups: true, Persistent: true, ForceShort: true}
	alone := func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, "") }
	tests.TestPubSub(t, features, alone, inGroup)
}
