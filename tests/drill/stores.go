package main

import (
	"context"
	"syscall"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/harness"
)

const embedded, redis, postgres = "embedded", "redis", "postgres"

var (
	allStores    = []string{embedded, redis, postgres}
	sharedStores = []string{redis, postgres}
)

// storeServer is the Valkey or the Postgres that a stage's workers share.
type storeServer interface {
	Start(ctx context.Context) error
	Signal(sig syscall.Signal)
	Kill()
	Stop()
}

// startStore starts the store's server, if it has one, and returns how many workers are to run on it.
func (s *stage) startStore() (replicas int) {
	switch s.store {
	case redis:
		server, err := testenv.StartValkey(context.Background(),
			"--requirepass", secretMark, "--appendonly", "yes", "--appendfsync", "always")
		require.NoError(s.t, err)
		s.t.Cleanup(server.Close)
		s.server, s.rig.Env["STORE_URL"] = server, "redis://:"+secretMark+"@"+server.Addr()
	case postgres:
		server, err := testenv.StartPostgres(context.Background())
		require.NoError(s.t, err)
		s.t.Cleanup(server.Close)
		harness.NewDatabase(s.t, server.URL()).Exec("ALTER USER webhooks PASSWORD '" + secretMark + "'")
		s.server, s.rig.Env["STORE_URL"] = server, "postgres://webhooks:"+secretMark+"@"+server.Addr()+"/webhooks"
	default:
		return 1
	}
	return 2
}

func killStore(s *stage) {
	s.rush()
	s.server.Kill()
	s.pause(outage)
	require.NoError(s.t, s.server.Start(context.Background()))
}

func freezeStore(s *stage) { s.freeze(s.server.Signal) }

func restartStore(s *stage) {
	s.rush()
	s.server.Stop()
	require.NoError(s.t, s.server.Start(context.Background()))
}

func fillRedis(s *stage) {
	s.rush()
	s.askRedis("CONFIG", "SET", "maxmemory", "1")
	s.pause(outage)
	s.askRedis("CONFIG", "SET", "maxmemory", "0")
}

// demotePostgres is a fail-over that leaves the workers connected to a server which answers, but takes no writes.
func demotePostgres(s *stage) {
	server := s.server.(*testenv.Postgres)
	s.rush()
	require.NoError(s.t, server.SetReadOnly(true))
	s.pause(outage)
	require.NoError(s.t, server.SetReadOnly(false))
}

func (s *stage) askRedis(command ...string) string {
	option := rueidis.MustParseURL(s.rig.Env["STORE_URL"])
	option.DisableCache = true
	client, err := rueidis.NewClient(option)
	require.NoError(s.t, err)
	defer client.Close()
	answer, err := client.Do(context.Background(), client.B().Arbitrary(command...).Build()).ToString()
	require.NoError(s.t, err)
	return answer
}
