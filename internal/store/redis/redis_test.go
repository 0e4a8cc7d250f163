package redis

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/storetest"
)

func TestMain(m *testing.M) { storetest.Main(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Conform(t, func(t *testing.T) store.Store { return openFor(t, testenv.RedisURL(t), time.Hour) })
}

func TestARecordExpires(t *testing.T) {
	t.Parallel()
	storetest.Expires(t, func(retention time.Duration) store.Store { return openFor(t, testenv.RedisURL(t), retention) })
}

func BenchmarkClaimComplete(b *testing.B) {
	storetest.Benchmark(b, func(b *testing.B) store.Store { return openFor(b, testenv.RedisURL(b), time.Minute) })
}

func openWith(t testing.TB, server Server, lease time.Duration, config store.Config) *redisStore {
	t.Helper()
	s, err := Open(server, lease, config)
	require.NoError(t, err)
	return storetest.CloseAtEnd(t, s).(*redisStore)
}

// open returns a store whose leases are renewed only when a test says so.
func open(t testing.TB, url, namespace string) *redisStore {
	return openWith(t, Server{URL: url}, time.Hour, storetest.Config(t, namespace, time.Hour))
}

func openFor(t testing.TB, url string, retention time.Duration) store.Store {
	return openWith(t, Server{URL: url}, time.Minute, storetest.Config(t, testenv.Namespace(t), retention))
}

// admin returns a function that runs a command on the server. It gives "" for an answer that is not a string.
func admin(t *testing.T, url string) func(command ...string) string {
	option := rueidis.MustParseURL(url)
	option.ForceSingleClient, option.DisableCache = true, true
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return func(command ...string) string {
		answer, err := client.Do(t.Context(), client.B().Arbitrary(command...).Build()).ToAny()
		if !rueidis.IsRedisNil(err) {
			assert.NoError(t, err)
		}
		text, _ := answer.(string)
		return text
	}
}

// replicas opens two stores that share their records.
func replicas(t *testing.T, url string) (a, b *redisStore) {
	namespace := testenv.Namespace(t)
	return open(t, url, namespace), open(t, url, namespace)
}

func awaitPing(t *testing.T, s store.Store) {
	t.Helper()
	storetest.Eventually(t, func() bool { return s.Ping(t.Context()) == nil })
}

func freePort(t *testing.T) string {
	port, err := testenv.FreePort()
	require.NoError(t, err)
	return strconv.Itoa(port)
}

func TestALeaseLastsAsLongAsItsOwner(t *testing.T) {
	t.Parallel()
	const lease = 1500 * time.Millisecond
	server, config := Server{URL: testenv.RedisURL(t)}, storetest.Config(t, testenv.Namespace(t), time.Hour)
	a, b := openWith(t, server, lease, config), openWith(t, server, lease, config)

	require.Equal(t, store.Acquired, storetest.Claim(t, a, "k").State)
	for start := time.Now(); time.Since(start) < 2*lease; time.Sleep(storetest.Poll) {
		require.Equal(t, store.Busy, storetest.Claim(t, b, "k").State)
	}
	require.NoError(t, a.Close())
	storetest.AwaitAcquired(t, b, "k")
}

func TestAFormerOwnerTouchesNothing(t *testing.T) {
	t.Parallel()
	url := testenv.RedisURL(t)
	a, b := replicas(t, url)
	server := admin(t, url)
	for _, key := range []string{"claimed", "done"} {
		require.Equal(t, store.Acquired, storetest.Claim(t, a, key).State)
		server("DEL", a.recordKey(key)) // The lease runs out.
		require.Equal(t, store.Acquired, storetest.Claim(t, b, key).State)
	}
	require.NoError(t, b.Complete(t.Context(), "done", 7))
	token := server("GET", b.recordKey("claimed"))

	require.ErrorIs(t, a.renew(t.Context()), errLeaseLost)
	a.Release(t.Context(), "claimed")
	a.Release(t.Context(), "done")
	assert.Equal(t, token, server("GET", b.recordKey("claimed")))
	assert.Equal(t, store.Claim{State: store.Done, Digest: 7}, storetest.Claim(t, a, "done"))
}

func TestALostAnswerDoesNotLockOutItsOwner(t *testing.T) {
	t.Parallel()
	a, b := replicas(t, testenv.RedisURL(t))
	require.Equal(t, store.Acquired, storetest.Claim(t, a, "k").State)
	a.claims.Delete("k") // As if the answer had never come.

	assert.Equal(t, store.Acquired, storetest.Claim(t, a, "k").State)
	assert.Equal(t, store.Busy, storetest.Claim(t, b, "k").State)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	a.Release(cancelled, "k")
	assert.Equal(t, store.Acquired, storetest.Claim(t, b, "k").State)
}

func TestRedisStartsLateAndRestarts(t *testing.T) {
	t.Parallel()
	server := testenv.NewValkey(t, "--appendonly", "yes", "--appendfsync", "always")
	server.Kill()
	a, b := replicas(t, server.URL())
	_, err := a.Claim(t.Context(), "done")
	require.ErrorContains(t, err, server.Addr())

	require.NoError(t, server.Start(t.Context()))
	awaitPing(t, a)
	storetest.Succeed(t, a, "done", 1)
	require.Equal(t, store.Acquired, storetest.Claim(t, a, "held").State)

	server.Kill()
	require.Error(t, a.Complete(t.Context(), "held", 2))
	require.NoError(t, server.Start(t.Context()))
	awaitPing(t, a)
	assert.Equal(t, store.Claim{State: store.Done, Digest: 1}, storetest.Claim(t, b, "done"))

	admin(t, server.URL())("FLUSHALL")
	require.NoError(t, a.renew(t.Context()))
	assert.Equal(t, store.Busy, storetest.Claim(t, b, "held").State, "renewal restores a claim that the server forgot")
	require.NoError(t, a.Complete(t.Context(), "held", 2))
	assert.Equal(t, store.Claim{State: store.Done, Digest: 2}, storetest.Claim(t, b, "held"))
}

func TestASilentServerIsAnError(t *testing.T) {
	t.Parallel()
	server := testenv.NewValkey(t)
	connected, fresh := replicas(t, server.URL()+"?dial_timeout=500ms&write_timeout=500ms")
	awaitPing(t, connected)
	admin(t, server.URL())("CLIENT", "PAUSE", "60000", "ALL")
	for _, s := range []store.Store{connected, fresh} {
		_, err := s.Claim(t.Context(), "k")
		require.Error(t, err)
	}
}

func TestAServerThatRefusesWritesIsAnError(t *testing.T) {
	t.Parallel()
	url := testenv.NewValkey(t).URL()
	s, server := open(t, url, "ns"), admin(t, url)
	for refusal, commands := range map[string][2][]string{
		"OOM":      {{"CONFIG", "SET", "maxmemory", "1"}, {"CONFIG", "SET", "maxmemory", "0"}},
		"READONLY": {{"REPLICAOF", "127.0.0.1", freePort(t)}, {"REPLICAOF", "NO", "ONE"}},
	} {
		require.Equal(t, store.Acquired, storetest.Claim(t, s, refusal).State)
		server(commands[0]...)
		_, err := s.Claim(t.Context(), "other")
		require.ErrorContains(t, err, refusal)
		require.ErrorContains(t, s.Complete(t.Context(), refusal, 1), refusal)
		require.ErrorContains(t, s.Ping(t.Context()), refusal)

		server(commands[1]...)
		assert.Equal(t, store.Busy, storetest.Claim(t, s, refusal).State, "the claim outlasts a failed Complete")
		require.NoError(t, s.Complete(t.Context(), refusal, 1))
		require.NoError(t, s.Ping(t.Context()))
	}
}

func TestLeasesAreRenewedOnAFullServer(t *testing.T) {
	t.Parallel()
	url := testenv.NewValkey(t).URL()
	s := open(t, url, "ns")
	require.Equal(t, store.Acquired, storetest.Claim(t, s, "k").State)
	admin(t, url)("CONFIG", "SET", "maxmemory", "1")
	require.NoError(t, s.renew(t.Context()))
}

func TestFailedReleasesAndRenewalsAreReported(t *testing.T) {
	t.Parallel()
	server := testenv.NewValkey(t)
	config, reports := storetest.Reporting(t)
	s := openWith(t, Server{URL: server.URL()}, 300*time.Millisecond, config)
	require.Equal(t, store.Acquired, storetest.Claim(t, s, "k").State)

	server.Kill()
	require.ErrorContains(t, reports.Await(store.OpRenew), server.Addr())
	s.Release(t.Context(), "k")
	require.ErrorContains(t, reports.Await(store.OpRelease), server.Addr())
}

func TestAnOldServerIsNamed(t *testing.T) {
	t.Parallel()
	s := open(t, testenv.NewRedis6(t).URL(), "ns")
	_, err := s.Claim(t.Context(), "k")
	for _, err := range []error{err, s.Ping(t.Context())} {
		require.Error(t, err)
		assert.Regexp(t, `version is 6\.2\.\d+, and the store needs Redis 7`, err.Error())
	}
}

func TestAWrongPasswordIsExplained(t *testing.T) {
	t.Parallel()
	addr := testenv.NewValkey(t, "--requirepass", "s3cret#1").Addr()
	for _, user := range []string{"", ":s3cret@", "s3cret@", "nobody:s3cret%231@"} {
		err := open(t, "redis://"+user+addr, "ns").Ping(t.Context())
		require.ErrorContains(t, err, "password in STORE_URL is wrong or missing")
		assert.NotContains(t, err.Error(), "s3cret")
	}
	require.NoError(t, open(t, "redis://:s3cret%231@"+addr+"/3", "ns").Ping(t.Context()))
}

func TestAnEvictingServerGetsOneWarning(t *testing.T) {
	t.Parallel()
	url := testenv.NewValkey(t, "--maxmemory", "100mb").URL()
	for policy, warnings := range map[string]int{"noeviction": 0, "volatile-lru": 1, "allkeys-lfu": 1} {
		admin(t, url)("CONFIG", "SET", "maxmemory-policy", policy)
		var logged bytes.Buffer
		config := storetest.Config(t, policy, time.Hour)
		config.Log = slog.New(slog.NewTextHandler(&logged, nil))
		s := openWith(t, Server{URL: url}, time.Minute, config)
		require.NoError(t, s.Ping(t.Context()))
		require.NoError(t, s.Ping(t.Context()))
		storetest.Succeed(t, s, "k", 1)
		require.NoError(t, s.Close())
		assert.Equal(t, warnings, strings.Count(logged.String(), "maxmemory-policy"), policy)
	}
}

func TestTLSWithAPrivateCA(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // Its certificate is its own CA, and is valid for 127.0.0.1.
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	save := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	port, certificate := freePort(t), save("CERTIFICATE", lender.Certificate().Raw)
	testenv.NewValkey(t, "--tls-port", port, "--tls-auth-clients", "no",
		"--tls-cert-file", certificate, "--tls-key-file", save("PRIVATE KEY", key))

	server := Server{URL: "rediss://127.0.0.1:" + port}
	require.ErrorContains(t, open(t, server.URL, "ns").Ping(t.Context()), "certificate")

	plain, err := os.ReadFile(certificate)
	require.NoError(t, err)
	server.CAFile = filepath.Join(t.TempDir(), "saved-on-windows.pem")
	saved := "\ufeff" + strings.ReplaceAll(string(plain), "\n", "\r\n")
	require.NoError(t, os.WriteFile(server.CAFile, []byte(saved), 0o600))
	s := openWith(t, server, time.Minute, storetest.Config(t, "ns", time.Hour))
	storetest.Succeed(t, s, "k", 1)
	assert.Equal(t, store.Claim{State: store.Done, Digest: 1}, storetest.Claim(t, s, "k"))
}

// This pins what is stored. If it fails, a running deployment would forget its records: do not edit the values.
func TestRedisFormat(t *testing.T) {
	t.Parallel()
	url, ns := testenv.RedisURL(t), testenv.Namespace(t)
	s, server := open(t, url, ns), admin(t, url)

	require.Equal(t, store.Acquired, storetest.Claim(t, s, "billing:evt_1").State)
	assert.Regexp(t, `^c[A-Z2-7]{16}\.1$`, server("GET", ns+":id:billing:evt_1"))
	require.NoError(t, s.Complete(t.Context(), "billing:evt_1", 0x0123456789abcdef))
	assert.Equal(t, "d123456789abcdef", server("GET", ns+":id:billing:evt_1"))
	require.NoError(t, s.SetNote(t.Context(), "billing:evt_1", []byte("hi"), time.Minute))
	assert.Equal(t, "hi", server("GET", ns+":note:billing:evt_1"))

	server("SET", ns+":id:later", "e1", "EX", "60")
	_, err := s.Claim(t.Context(), "later")
	require.ErrorIs(t, err, store.ErrUnreadable)
}
