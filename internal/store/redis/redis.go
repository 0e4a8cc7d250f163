// Package redis is the store that replicas share, in Redis or Valkey.
package redis

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"example.com/webhooks/internal/store"
)

// Records outlive releases, so every later release must still read this format. A new one would use a new first letter
// for its values.
//
//	<namespace>:id:<key>      ->  'c' owner '.' serial, while claimed; 'd' digest in hex, once done
//	<namespace>:note:<key>    ->  value
const (
	redisRecords = ":id:"
	redisNotes   = ":note:"
	redisClaimed = "c"
	redisDone    = "d"
)

// redisStore keeps records in Redis or Valkey. A key holds a claim or a record, so no command needs two cluster slots.
type redisStore struct {
	conn      *redisConn
	namespace string
	retention time.Duration
	lease     time.Duration
	log       *slog.Logger

	owner  string // starts each of this process's tokens
	serial atomic.Uint64
	claims store.Claims

	renewing sync.RWMutex // keeps a renewal from bringing back a claim that was just released
	stop     context.CancelFunc
	renewer  sync.WaitGroup
}

// Open does not wait for the server: methods fail until it answers.
func Open(config Config, log *slog.Logger) (store.Store, error) {
	conn, err := newRedisConn(config, log)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &redisStore{
		conn:      conn,
		namespace: config.Namespace,
		retention: config.Retention,
		lease:     config.Lease,
		log:       log,
		owner:     redisClaimed + rand.Text()[:16] + ".",
		stop:      stop,
	}
	s.renewer.Go(func() { s.renewLoop(ctx) })
	return s, nil
}

func (s *redisStore) recordKey(key string) string { return s.namespace + redisRecords + key }
func (s *redisStore) noteKey(key string) string   { return s.namespace + redisNotes + key }

func (s *redisStore) Claim(ctx context.Context, key string) (store.Claim, error) {
	if !s.claims.Take(key) {
		return store.Claim{State: store.Busy}, nil
	}
	// A token for each claim, so that a release which arrives late cannot end the next one.
	token := s.owner + strconv.FormatUint(s.serial.Add(1), 36)
	claim, err := s.claim(ctx, key, token)
	if claim.State == store.Acquired {
		s.claims.SetToken(key, token)
	} else {
		s.claims.Drop(key)
	}
	return claim, err
}

func (s *redisStore) claim(ctx context.Context, key, token string) (store.Claim, error) {
	found, err := s.conn.do(ctx, func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, c.B().Set().Key(s.recordKey(key)).Value(token).Nx().Get().Px(s.lease).Build())
	})
	if err == nil && strings.HasPrefix(found, s.owner) {
		// Ours, though we do not hold it: the answer to an earlier claim, or its release, was lost.
		hold := s.hold(key, found, token)
		found, err = s.conn.do(ctx, func(c rueidis.Client) rueidis.RedisResult {
			return holdScript.Exec(ctx, c, hold.Keys, hold.Args)
		})
	}
	switch {
	case rueidis.IsRedisNil(err):
		return store.Claim{State: store.Acquired}, nil
	case err != nil:
		return store.Claim{}, err
	case strings.HasPrefix(found, redisClaimed):
		return store.Claim{State: store.Busy}, nil
	}
	hex, done := strings.CutPrefix(found, redisDone)
	digest, err := strconv.ParseUint(hex, 16, 64)
	if !done || err != nil {
		return store.Claim{}, store.ErrUnreadable
	}
	return store.Claim{State: store.Done, Digest: digest}, nil
}

// Complete replaces whatever the key holds: the event has succeeded, even if its lease has passed to another replica.
func (s *redisStore) Complete(ctx context.Context, key string, digest uint64) error {
	if err := s.set(ctx, s.recordKey(key), redisDoneValue(digest), s.retention); err != nil {
		return err
	}
	s.claims.Drop(key)
	return nil
}

func (s *redisStore) Note(ctx context.Context, key string) ([]byte, error) {
	value, err := s.conn.do(ctx, func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, c.B().Get().Key(s.noteKey(key)).Build())
	})
	if rueidis.IsRedisNil(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []byte(value), nil
}

func (s *redisStore) SetNote(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if value != nil {
		return s.set(ctx, s.noteKey(key), string(value), ttl)
	}
	_, err := s.conn.do(ctx, func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, c.B().Getdel().Key(s.noteKey(key)).Build())
	})
	if rueidis.IsRedisNil(err) {
		return nil
	}
	return err
}

// Ping writes, because a server that is full or read-only still answers PING.
func (s *redisStore) Ping(ctx context.Context) error {
	return s.set(ctx, s.namespace+":ping", "", time.Millisecond)
}

func (s *redisStore) set(ctx context.Context, key, value string, ttl time.Duration) error {
	milliseconds := max(1, (ttl + time.Millisecond - 1).Milliseconds())
	_, err := s.conn.do(ctx, func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, c.B().Set().Key(key).Value(value).PxMilliseconds(milliseconds).Build())
	})
	return err
}

// Close leaves any claim still held to its lease, as its attempt may still be running.
func (s *redisStore) Close() error {
	s.stop()
	s.renewer.Wait()
	s.conn.close()
	return nil
}

func redisDoneValue(digest uint64) string { return redisDone + strconv.FormatUint(digest, 16) }
