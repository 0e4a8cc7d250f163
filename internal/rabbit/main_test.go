package rabbit

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func testSettings(t *testing.T) Settings {
	return Settings{URL: testenv.AMQPURL(t), Namespace: testenv.Namespace(t)}
}

// declared returns a connection to a broker that has the route's topology, and a publisher that puts back nothing.
func declared(t *testing.T, s Settings, route webhook.Route) (*Connection, *Publisher) {
	conn := NewConnection(s, "test", quiet)
	require.NoError(t, conn.Declare(t.Context(), NewTopology(s.Namespace, route)))
	publisher := NewPublisher(conn, PublisherConfig(s.Namespace, nil), quiet)
	publisher.Start()
	t.Cleanup(func() { _ = publisher.Close() })
	return conn, publisher
}
