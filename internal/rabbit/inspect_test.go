package rabbit

import (
	"fmt"
	"strings"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
)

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
