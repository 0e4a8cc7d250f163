// Package storetest is the suite that every store must pass, and the helpers that the stores' own tests share.
package storetest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/wait"

	"example.com/webhooks/internal/store"
)

// Main runs a package's tests with the servers they ask for, and fails if they leave a goroutine behind.
func Main(m *testing.M) {
	status := testenv.Run(m)
	// The Redis client keeps its connection to a node that has left a cluster for 5 s more.
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	err := wait.Until(ctx, func() error { return goleak.Find() })
	if cancel(); status == 0 && err != nil {
		fmt.Println(err)
		status = 1
	}
	os.Exit(status)
}

// Poll is how often a test looks for a change.
const Poll = 10 * time.Millisecond

// Eventually waits until done is true, and fails the test if that takes long.
func Eventually(t testing.TB, done func() bool, msgAndArgs ...any) {
	t.Helper()
	require.Eventually(t, done, 30*time.Second, Poll, msgAndArgs...)
}

// Config returns a configuration under which an error in the background fails the test.
func Config(t testing.TB, namespace string, retention time.Duration) store.Config {
	return store.Config{
		Namespace: namespace, Retention: retention, Log: slog.New(slog.DiscardHandler),
		Report: func(operation store.Operation, err error) { t.Errorf("%s: %v", operation, err) },
	}
}

// Reports is the latest error of each operation that a store has reported.
type Reports struct {
	t      testing.TB
	latest sync.Map
}

// Reporting returns a configuration for a test that expects errors in the background.
func Reporting(t testing.TB) (store.Config, *Reports) {
	config, reports := Config(t, "ns", time.Hour), &Reports{t: t}
	config.Report = func(operation store.Operation, err error) { reports.latest.Store(operation, err) }
	return config, reports
}

// Await waits until the operation has failed, and returns its error.
func (r *Reports) Await(operation store.Operation) (err error) {
	r.t.Helper()
	Eventually(r.t, func() bool {
		reported, _ := r.latest.Load(operation)
		err, _ = reported.(error)
		return err != nil
	})
	return err
}

// CloseAtEnd returns s, and closes it when the test ends.
func CloseAtEnd(t testing.TB, s store.Store) store.Store {
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// Claim claims key, which must not fail.
func Claim(t testing.TB, s store.Store, key string) store.Claim {
	t.Helper()
	c, err := s.Claim(t.Context(), key)
	require.NoError(t, err)
	return c
}

// Succeed claims a free key and records it as done.
func Succeed(t testing.TB, s store.Store, key string, digest uint64) {
	t.Helper()
	require.Equal(t, store.Acquired, Claim(t, s, key).State)
	require.NoError(t, s.Complete(t.Context(), key, digest))
}

// AwaitAcquired waits until it has the claim on key.
func AwaitAcquired(t *testing.T, s store.Store, key string) {
	t.Helper()
	Eventually(t, func() bool {
		c, _ := s.Claim(t.Context(), key)
		return c.State == store.Acquired
	})
}

// Note reads a note, which must not fail.
func Note(t testing.TB, s store.Store, key string) []byte {
	value, err := s.Note(t.Context(), key)
	assert.NoError(t, err)
	return value
}

// Preload makes the keys prefix0 to prefix<n-1> succeed, each with its number as digest.
func Preload(t testing.TB, s store.Store, prefix string, n, atOnce int) {
	var next atomic.Int64
	var workers sync.WaitGroup
	ctx := t.Context()
	for range atOnce {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				key := prefix + strconv.FormatInt(i, 10)
				c, err := s.Claim(ctx, key)
				if err == nil && c.State == store.Acquired {
					err = s.Complete(ctx, key, uint64(i))
				}
				if err != nil || c.State != store.Acquired {
					t.Errorf("%s: state %d, error %v", key, c.State, err)
					return
				}
			}
		})
	}
	workers.Wait()
}

// RequirePreloaded checks that what Preload recorded is there.
func RequirePreloaded(t testing.TB, s store.Store, prefix string, n int) {
	t.Helper()
	for i := range n {
		require.Equal(t, store.Claim{State: store.Done, Digest: uint64(i)}, Claim(t, s, prefix+strconv.Itoa(i)))
	}
}

// Conform runs the suite, with a new store for each check.
func Conform(t *testing.T, openStore func(*testing.T) store.Store) {
	for name, check := range conformance {
		t.Run(name, func(t *testing.T) { check(t, openStore(t)) })
	}
}

// conformance is what every store must do.
var conformance = map[string]func(*testing.T, store.Store){
	"a key is acquired, then busy, then done": func(t *testing.T, s store.Store) {
		require.NoError(t, s.Ping(t.Context()))
		assert.Equal(t, store.Acquired, Claim(t, s, "k").State)
		assert.Equal(t, store.Claim{State: store.Busy}, Claim(t, s, "k"))
		assert.Equal(t, store.Claim{State: store.Busy}, Claim(t, s, "k"))
		require.NoError(t, s.Complete(t.Context(), "k", 1<<64-1))
		assert.Equal(t, store.Claim{State: store.Done, Digest: 1<<64 - 1}, Claim(t, s, "k"))
		s.Release(t.Context(), "k")
		assert.Equal(t, store.Claim{State: store.Done, Digest: 1<<64 - 1}, Claim(t, s, "k"))
	},
	"a released key is free": func(t *testing.T, s store.Store) {
		s.Release(t.Context(), "k")
		require.Equal(t, store.Acquired, Claim(t, s, "k").State)
		s.Release(t.Context(), "k")
		assert.Equal(t, store.Acquired, Claim(t, s, "k").State)
	},
	"any bytes make a key of their own": func(t *testing.T, s store.Store) {
		long := string(bytes.Repeat([]byte("k"), 5000))
		keys := []string{"", "k", "K", "k ", "\x00", "\xff\r\n", "{k}", long + "a", long + "b"}
		for i, key := range keys {
			Succeed(t, s, key, uint64(i))
		}
		for i, key := range keys {
			assert.Equal(t, store.Claim{State: store.Done, Digest: uint64(i)}, Claim(t, s, key))
		}
	},
	"one of many rivals wins": func(t *testing.T, s store.Store) {
		var wins atomic.Int64
		var rivals sync.WaitGroup
		for range 16 {
			rivals.Go(func() {
				for i := range 50 {
					c, err := s.Claim(t.Context(), strconv.Itoa(i))
					if assert.NoError(t, err) && c.State == store.Acquired {
						wins.Add(1)
						assert.NoError(t, s.Complete(t.Context(), strconv.Itoa(i), 0))
					}
				}
			})
		}
		rivals.Wait()
		assert.EqualValues(t, 50, wins.Load())
	},
	"concurrent records are all kept": func(t *testing.T, s store.Store) {
		Preload(t, s, "k", 500, 100)
		RequirePreloaded(t, s, "k", 500)
	},
	"a note is set, replaced and removed": func(t *testing.T, s store.Store) {
		assert.Nil(t, Note(t, s, "k"))
		for _, value := range [][]byte{nil, []byte("a\x00\xff"), {}, []byte("b"), nil} {
			require.NoError(t, s.SetNote(t.Context(), "k", value, time.Hour))
			assert.Equal(t, value, Note(t, s, "k"))
		}
	},
	"a note expires, and is apart from the record": func(t *testing.T, s store.Store) {
		start := time.Now()
		require.NoError(t, s.SetNote(t.Context(), "k", []byte("v"), 100*time.Millisecond))
		Succeed(t, s, "k", 7)
		Eventually(t, func() bool { return Note(t, s, "k") == nil })
		assert.GreaterOrEqual(t, time.Since(start), 99*time.Millisecond)
		assert.Equal(t, store.Claim{State: store.Done, Digest: 7}, Claim(t, s, "k"))
	},
	"a closed store gives errors": func(t *testing.T, s store.Store) {
		Succeed(t, s, "done", 1)
		require.Equal(t, store.Acquired, Claim(t, s, "held").State)
		require.NoError(t, s.Close())
		_, claimErr := s.Claim(t.Context(), "done")
		_, noteErr := s.Note(t.Context(), "k")
		for _, err := range []error{
			claimErr, noteErr, s.Ping(t.Context()), s.Complete(t.Context(), "held", 1), s.SetNote(t.Context(), "k", nil, 0),
		} {
			assert.ErrorIs(t, err, store.ErrClosed)
		}
		s.Release(t.Context(), "held")
	},
}

// Expires checks that a record lasts for the retention and no longer.
func Expires(t *testing.T, openStore func(retention time.Duration) store.Store) {
	s, start := openStore(300*time.Millisecond), time.Now()
	Succeed(t, s, "k", 1)
	AwaitAcquired(t, s, "k")
	assert.GreaterOrEqual(t, time.Since(start), 299*time.Millisecond)
}

// Benchmark measures a claim and its record, alone and among many.
func Benchmark(b *testing.B, openStore func(*testing.B) store.Store) {
	for _, atOnce := range []int{1, 256} {
		b.Run(strconv.Itoa(atOnce), func(b *testing.B) {
			s := openStore(b)
			b.ReportAllocs()
			b.ResetTimer()
			Preload(b, s, "billing:stripe:evt_", b.N, atOnce)
		})
	}
}
