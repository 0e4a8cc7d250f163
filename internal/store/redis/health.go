package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"
)

const (
	// probesPerNode random keys all miss a shard of average size less than once in a million checks.
	probesPerNode = 16
	// keyOverhead is more than the bytes that a server spends on a key besides its name and value.
	keyOverhead = 200
	// smallestRecord is the fewest bytes in which a server keeps a record.
	smallestRecord = 80
	// A server doubles its hash tables in one step, which takes up to this many bytes for each key that it holds.
	tableGrowthPerKey = 40
	// A process takes at most one share of the free memory between checks, so this many can burst at once.
	memoryShares = 32
)

var errNearlyFull = errors.New("its memory is nearly full, and its maxmemory-policy would evict records, " +
	"so that events could run twice: raise maxmemory, set the policy to noeviction, or wait for records to expire")

// health is the result of the last check of the server.
type health struct {
	mu        sync.Mutex
	checked   time.Time
	err       error
	allowance int64 // bytes that may be written before the next check
	warnOnce  sync.Once
}

func (s *redisStore) Ping(context.Context) error {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	s.check()
	return s.health.err
}

// reserve returns an error unless a new key of that size is safe to write. Checks are due by volume as well as by time,
// so no burst can fill the server between two of them.
func (s *redisStore) reserve(size int) error {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	h.allowance -= int64(keyOverhead + len(s.Namespace) + size)
	if h.err == nil && h.allowance < 0 || time.Since(h.checked) > time.Second {
		s.check()
	}
	return h.err
}

// check probes every shard. Other callers share its result, so none of their contexts may cancel it.
func (s *redisStore) check() {
	s.health.err = s.conn.use(func(c rueidis.Client) error {
		free := make([]int64, 1)
		if c.Mode() == rueidis.ClientModeCluster {
			free = make([]int64, probesPerNode*max(1, len(c.Nodes())))
		}
		var probes errgroup.Group
		for i := range free {
			probes.Go(func() (err error) {
				free[i], err = s.probe(c)
				return err
			})
		}
		err := probes.Wait()
		s.health.allowance = slices.Min(free) / memoryShares
		return err
	})
	s.health.checked = time.Now()
}

// probe claims a random key for a moment, and returns the bytes that its shard can take before it evicts. A cluster
// sends the other commands where it sends the claim. They do not include CONFIG, which hosted servers forbid.
func (s *redisStore) probe(c rueidis.Client) (free int64, err error) {
	ctx, key := context.Background(), "ping/"+rand.Text()
	answers := c.DoMulti(ctx, s.claimCommand(c, key, s.owner, time.Millisecond),
		c.B().Info().Section("memory").Build(), c.B().Dbsize().Build())
	if _, err := stringOrNil(answers[0]); err != nil {
		if strings.Contains(err.Error(), "syntax error") {
			server, _ := c.Do(ctx, c.B().Info().Section("server").Build()).ToString()
			version := cmp.Or(info(server).text("redis_version"), "unknown")
			err = fmt.Errorf("its version is %s, and the store needs Redis 7 or later, or Valkey: %w", version, err)
		}
		return 0, err
	}
	if err := answers[2].NonRedisError(); err != nil {
		return 0, err // The connection broke after the claim.
	}
	text, refusal := answers[1].ToString()
	keys, err := answers[2].AsInt64()
	if err != nil {
		keys = info(text).number("used_memory") / smallestRecord // DBSIZE is forbidden, so assume the most.
	}
	return s.freeMemory(info(text), keys, refusal)
}

// freeMemory judges what a shard said of its memory. A refusal to say must not stop a server that works.
func (s *redisStore) freeMemory(memory info, keys int64, refusal error) (int64, error) {
	policy, limit := memory.text("maxmemory_policy"), memory.number("maxmemory")
	if policy == "noeviction" || memory.text("maxmemory") == "0" {
		return math.MaxInt64, nil
	}

	// Records have a TTL, so the volatile policies evict them too.
	if limit == 0 {
		s.health.warnOnce.Do(func() {
			s.Log.Warn("Redis does not tell its memory limit, so events cannot wait before it evicts records: "+
				"make sure that its maxmemory-policy is noeviction", "policy", policy, "error", refusal)
		})
		return math.MaxInt64, nil
	}
	s.health.warnOnce.Do(func() {
		s.Log.Warn("events will wait when Redis is nearly full, but other clients' writes can still evict records: "+
			"set its maxmemory-policy to noeviction", "policy", policy)
	})
	used := memory.number("used_memory") - memory.number("mem_not_counted_for_evict")
	free := limit - used - keys*tableGrowthPerKey
	if free < limit/20 { // The rest is for the buffers of connections, and for writes that are under way.
		return 0, errNearlyFull
	}
	return free, nil
}

// info is an answer to INFO: a heading, and then lines of name:value.
type info string

func (i info) text(name string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// number returns 0 for a field that is absent.
func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i.text(name), 10, 64)
	return n
}
