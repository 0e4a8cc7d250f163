package redis

import (
	"bytes"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/storetest"
)

// fill records keys as fast as the stores allow, until they refuse, and returns those that were recorded.
func fill(t *testing.T, stores ...store.Store) (done []string) {
	const most = 150_000 // far more than the tests' servers hold
	var next atomic.Int64
	var mu sync.Mutex
	var writers sync.WaitGroup
	for i := range 128 {
		s := stores[i%len(stores)]
		writers.Go(func() {
			for n := next.Add(1); n < most; n = next.Add(1) {
				key := "billing:stripe:evt_" + strconv.FormatInt(n, 10)
				if _, err := s.Claim(t.Context(), key); err != nil {
					assert.ErrorIs(t, err, errNearlyFull)
					return
				}
				assert.NoError(t, s.Complete(t.Context(), key, 1))
				mu.Lock()
				done = append(done, key)
				mu.Unlock()
			}
		})
	}
	writers.Wait()
	require.Greater(t, len(done), 1000)
	return done
}

func evicted(server func(...string) string) string {
	return info(server("INFO", "stats")).text("evicted_keys")
}

func TestABurstStopsBeforeAnythingIsEvicted(t *testing.T) {
	t.Parallel()
	for policy, forbidden := range map[string]string{"volatile-lru": "-debug", "allkeys-random": "-dbsize"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			// As on a hosted server, the store's user may not use CONFIG, and more.
			valkey := testenv.NewValkey(t, "--maxmemory", "4mb", "--maxmemory-policy", policy)
			server := admin(t, valkey.URL())
			server("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-config", forbidden)
			a, b := replicas(t, "redis://app:pw@"+valkey.Addr())
			require.Equal(t, store.Acquired, storetest.Claim(t, a, "running").State)

			done := fill(t, a, b)

			used := info(server("INFO", "memory")).number("used_memory")
			assert.Greater(t, 4<<20-used, 37*int64(len(done)), "Valkey's tables can still double, at 37 bytes a key")

			// Buffers come and go, so the limit is lowered to keep the server nearly full.
			server("CONFIG", "SET", "maxmemory", strconv.FormatInt(used*115/100, 10))
			require.ErrorIs(t, a.Ping(t.Context()), errNearlyFull)
			require.ErrorIs(t, a.SetNote(t.Context(), "n", []byte("v"), time.Hour), errNearlyFull)
			require.NoError(t, a.renew(t.Context()))
			require.NoError(t, a.Complete(t.Context(), "running", 1), "a running attempt's success is recorded")
			assert.Equal(t, "0", evicted(server))

			server("CONFIG", "SET", "maxmemory", "100mb")
			storetest.AwaitAcquired(t, b, "new")
			for _, key := range append(done[:1000], "running") {
				require.Equal(t, store.Done, storetest.Claim(t, b, key).State)
			}
		})
	}
}

func TestAServerThatHidesItsMemoryIsUsedWithAWarning(t *testing.T) {
	t.Parallel()
	valkey := testenv.NewValkey(t)
	admin(t, valkey.URL())("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-info")
	var logged bytes.Buffer
	config := storetest.Config(t, "ns", time.Hour)
	config.Log = slog.New(slog.NewTextHandler(&logged, nil))
	s := openWith(t, Server{URL: "redis://app:pw@" + valkey.Addr()}, time.Minute, config)

	storetest.Succeed(t, s, "k", 1)
	require.NoError(t, s.Ping(t.Context()))
	assert.Equal(t, 1, strings.Count(logged.String(), "does not tell its memory limit"))
}
