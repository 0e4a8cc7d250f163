package redis

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/tests/storetest"
)

// node is a server, and a way to run commands on it.
type node struct {
	*testenv.Valkey
	run func(command ...string) string
}

func (n node) await(t *testing.T, text string, command ...string) {
	t.Helper()
	holds := func() bool { return strings.Contains(n.run(command...), text) }
	storetest.Eventually(t, holds, "%s should say %s", command, text)
}

// newCluster returns three primaries and a replica of the last. Its other shards go on while one is down.
func newCluster(t *testing.T) (nodes []node) {
	for _, slots := range [][]string{{"0", "5460"}, {"5461", "10922"}, {"10923", "16383"}, nil} {
		bus := freePort(t)
		server := testenv.NewValkey(t, "--cluster-enabled", "yes", "--cluster-port", bus,
			"--cluster-require-full-coverage", "no", "--repl-diskless-sync-delay", "0")
		host, port, err := net.SplitHostPort(server.Addr())
		require.NoError(t, err)
		for _, n := range nodes {
			n.run("CLUSTER", "MEET", host, port, bus)
		}
		n := node{server, admin(t, server.URL())}
		if slots != nil {
			n.run("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1])
		}
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		n.await(t, "cluster_slots_ok:16384", "CLUSTER", "INFO")
		n.await(t, "cluster_state:ok", "CLUSTER", "INFO")
	}
	nodes[3].run("CLUSTER", "REPLICATE", nodes[2].run("CLUSTER", "MYID"))
	nodes[3].await(t, "master_link_status:up", "INFO", "replication")
	return nodes
}

// TestCluster runs its cases in turn, because the later ones harm the cluster.
func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t)
	url, primaries, replica := nodes[0].URL(), nodes[:3], nodes[3]

	storetest.Conform(t, func(t *testing.T) store.Store { return openFor(t, url, time.Hour) })

	t.Run("one renewal reaches every shard", func(t *testing.T) {
		a, b := replicas(t, url)
		for i := range 30 {
			require.Equal(t, store.Acquired, storetest.Claim(t, a, strconv.Itoa(i)).State)
		}
		for _, n := range primaries {
			n.run("FLUSHALL")
		}
		require.NoError(t, a.renew(t.Context()))
		for i := range 30 {
			assert.Equal(t, store.Busy, storetest.Claim(t, b, strconv.Itoa(i)).State)
		}
	})

	t.Run("a shard that would evict stops a burst", func(t *testing.T) {
		small := primaries[1]
		limit := info(small.run("INFO", "memory")).number("used_memory") + 2<<20
		small.run("CONFIG", "SET", "maxmemory", strconv.FormatInt(limit, 10), "maxmemory-policy", "volatile-lru")
		fill(t, open(t, url, "burst"))
		assert.Equal(t, "0", evicted(small.run))
		small.run("CONFIG", "SET", "maxmemory", "0")
	})

	t.Run("a dead shard fails every check, until its replica takes over", func(t *testing.T) {
		s := open(t, url, "ns")
		storetest.Preload(t, s, "k", 100, 10)
		awaitReplication(t, primaries[2], replica)

		primaries[2].Kill()
		for range 20 {
			require.Error(t, s.Ping(t.Context()))
		}

		replica.run("CLUSTER", "FAILOVER", "TAKEOVER")
		awaitPing(t, s)
		storetest.RequirePreloaded(t, s, "k", 100)
	})
}

// awaitReplication waits until the replica has all that the primary has now.
func awaitReplication(t *testing.T, primary, replica node) {
	t.Helper()
	offset := func(n node) int64 { return info(n.run("INFO", "replication")).number("master_repl_offset") }
	want := offset(primary)
	storetest.Eventually(t, func() bool { return offset(replica) >= want })
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	start := func(args ...string) node {
		common := []string{"--requirepass", "pw", "--masterauth", "pw", "--repl-diskless-sync-delay", "0"}
		server := testenv.NewValkey(t, append(common, args...)...)
		return node{server, admin(t, "redis://:pw@"+server.Addr())}
	}
	primary := start()
	primary.run("ACL", "SETUSER", "app", "on", ">other", "~*", "+@all")
	host, port, err := net.SplitHostPort(primary.Addr())
	require.NoError(t, err)
	replica := start("--replicaof", host, port)
	replica.await(t, "master_link_status:up", "INFO", "replication")

	// The two watch under different names, so that each decides alone.
	watch := func(name, line string) string {
		return testenv.NewSentinel(t, "sentinel monitor "+name+" "+host+" "+port+" 1",
			"sentinel auth-pass "+name+" pw", line).Addr()
	}
	unguarded := watch("plain", "")
	guarded := watch("m", "requirepass pw\nsentinel down-after-milliseconds m 2000")
	url := "redis://:pw@" + guarded + "/3?master_set=m"

	for name, url := range map[string]string{
		"the same password":            url,
		"the last Sentinel is down":    url + "&addr=127.0.0.1:" + freePort(t),
		"no password":                  "redis://:pw@" + unguarded + "?master_set=plain",
		"no password, and an ACL user": "redis://app:other@" + unguarded + "?master_set=plain",
	} {
		assert.NoError(t, open(t, url, "ns").Ping(t.Context()), name)
	}
	err = open(t, "redis://:wrong@"+guarded+"?master_set=m", "ns").Ping(t.Context())
	require.ErrorContains(t, err, "password in STORE_URL is wrong or missing")

	storetest.Conform(t, func(t *testing.T) store.Store { return openFor(t, url, time.Hour) })

	s := open(t, url, "ns")
	storetest.Preload(t, s, "k", 100, 10)
	awaitReplication(t, primary, replica)
	primary.Kill()
	awaitPing(t, s)
	storetest.RequirePreloaded(t, s, "k", 100)
	storetest.Succeed(t, s, "after", 1)
}
