package queues

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"example.com/webhooks/internal/rabbit"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// declared returns a connection to a broker that has the route's topology, and a publisher that puts back nothing.
func declared(t *testing.T, s rabbit.Settings, route webhook.Route) (*rabbit.Connection, *rabbit.Publisher) {
	conn := rabbit.NewConnection(s, "test", quiet)
	require.NoError(t, conn.Declare(t.Context(), rabbit.NewTopology(s.Namespace, route)))
	publisher := rabbit.NewPublisher(conn, rabbit.PublisherConfig(s.Namespace, nil), quiet)
	publisher.Start()
	t.Cleanup(func() { _ = publisher.Close() })
	return conn, publisher
}

func TestABusyQueueIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	ctx, node := t.Context(), testenv.NewRabbit(t, testenv.RabbitOptions{})
	s := rabbit.Settings{URL: node.URL(), Namespace: "busy"}
	holder, publisher := declared(t, s, webhook.Raw("r", "#", nil))
	conn, names := rabbit.NewConnection(s, "test", quiet), s.Names("r")
	defer conn.Close()
	require.NoError(t, publisher.Send(ctx, "", names.Queue(), amqp.Publishing{}))
	_, err := holder.LockRoute(ctx, names)
	require.NoError(t, err)
	tell := func(verb string, queues ...string) {
		_, err := node.Ctl("eval", fmt.Sprintf(`[sys:%s(binary_to_atom(<<"%%2F_", Q/binary>>)) || Q <- [<<"%s">>]].`,
			verb, strings.Join(queues, `">>, <<"`)))
		require.NoError(t, err)
	}

	tell("suspend", names.Queue(), names.Lock(), names.DLQ())
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() {
		state, err := conn.Inspect(ctx, names.Queue())
		assert.NoError(t, err)
		assert.Equal(t, rabbit.QueueState{Exists: true, Ready: 1}, state)
	})
	asking.Go(func() { assert.ErrorContains(t, DeleteEmptyQueue(ctx, conn, names.Queue()), "it has 1 events") })
	asking.Go(func() {
		_, err := conn.LockRoute(ctx, names)
		assert.ErrorIs(t, err, rabbit.ErrLocked)
	})
	asking.Go(func() {
		_, err := conn.Inspect(ctx, names.DLQ())
		assert.ErrorContains(t, err, "too busy to be counted", "it never answers")
	})
	time.Sleep(time.Second) // well past the 250 ms after which the broker answers "empty"
	tell("resume", names.Queue(), names.Lock())
}
