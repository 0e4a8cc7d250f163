package rabbit

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
)

func TestABusyQueueIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	ctx, node := t.Context(), testenv.NewRabbit(t, testenv.RabbitOptions{})
	s := Settings{URL: node.URL(), Namespace: "busy"}
	holder, publisher := declared(t, s, webhook.Raw("r", "#", nil))
	conn, names := NewConnection(s, "test", quiet), s.Names("r")
	defer conn.Close()
	require.NoError(t, publisher.Send(ctx, "", names.Queue(), amqp.Publishing{}))
	require.NoError(t, holder.Hold(ctx, names))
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
		assert.Equal(t, QueueState{Exists: true, Ready: 1}, state)
	})
	asking.Go(func() { assert.ErrorContains(t, conn.DeleteEmptyQueue(ctx, names.Queue()), "it has 1 events") })
	asking.Go(func() { assert.ErrorIs(t, conn.Hold(ctx, names), ErrLocked) })
	asking.Go(func() {
		_, err := conn.Inspect(ctx, names.DLQ())
		assert.ErrorContains(t, err, "too busy to be counted", "it never answers")
	})
	time.Sleep(4 * countTimeout)
	tell("resume", names.Queue(), names.Lock())
}

func TestADistantBrokersEmptyQueueIsEmpty(t *testing.T) {
	t.Parallel()
	s := testSettings(t)
	declared(t, s, webhook.Raw("r", "#", nil))
	uri, err := amqp.ParseURI(s.URL)
	require.NoError(t, err)
	port, err := testenv.FreePort()
	require.NoError(t, err)
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "broker",
		fmt.Sprint("127.0.0.1:", port), fmt.Sprint(uri.Host, ":", uri.Port))
	require.NoError(t, proxy.Start())
	defer proxy.Stop()
	_, err = proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "latency", "attributes": {"latency": 300}}`))
	require.NoError(t, err)
	uri.Host, uri.Port = "127.0.0.1", port
	conn := NewConnection(Settings{URL: uri.String()}, "test", quiet)
	defer conn.Close()

	state, err := conn.Inspect(t.Context(), s.Names("r").Queue())

	require.NoError(t, err)
	assert.Equal(t, QueueState{Exists: true}, state)
}
