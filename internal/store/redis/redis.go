// Package redis is the store that replicas share, in Redis or Valkey.
package redis

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"example.com/webhooks/internal/store"
)

// Records outlive releases, so every later release must still read this format. A new one would use a new first letter
// for its values. A key holds a claim or a record, so no command needs two slots of a cluster.
//
//	<namespace>:id:<key>      ->  'c' owner '.' serial, while claimed; 'd' digest in hex, once done
//	<namespace>:note:<key>    ->  value
const claimedPrefix, donePrefix = "c", "d"

func (s *redisStore) recordKey(key string) string { return s.Namespace + ":id:" + key }
func (s *redisStore) noteKey(key string) string   { return s.Namespace + ":note:" + key }

type redisStore struct {
	store.Config
	conn   *conn
	health health

	lease  time.Duration
	owner  string // starts each of this process's tokens
	serial atomic.Uint64
	claims sync.Map // the keys being attempted, each with its lease's token once it has one

	renewing sync.RWMutex // keeps a renewal from bringing back a claim that was just released
	stop     context.CancelFunc
	renewer  sync.WaitGroup
}

// Open does not wait for the server: methods fail until it answers. A claim outlives a dead process by up to lease.
func Open(server Server, lease time.Duration, config store.Config) (store.Store, error) {
	option, problems := server.option()
	if problems != nil {
		return nil, problems
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &redisStore{
		Config: config, conn: &conn{option: option},
		lease: lease, owner: claimedPrefix + rand.Text()[:16] + ".", stop: stop,
	}
	s.renewer.Go(func() { s.renewLoop(ctx) })
	return s, nil
}

func (s *redisStore) Claim(ctx context.Context, key string) (store.Claim, error) {
	if _, busy := s.claims.LoadOrStore(key, nil); busy {
		return store.Claim{State: store.Busy}, nil
	}
	// A token for each claim, so that a release which arrives late cannot end the next one.
	token := s.owner + strconv.FormatUint(s.serial.Add(1), 36)
	claim, err := s.claim(ctx, key, token)
	if claim.State == store.Acquired {
		s.claims.Store(key, token)
	} else {
		s.claims.Delete(key)
	}
	return claim, err
}

func (s *redisStore) claim(ctx context.Context, key, token string) (store.Claim, error) {
	if err := s.reserve(len(key)); err != nil {
		return store.Claim{}, err
	}
	found, err := s.conn.do(func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, s.claimCommand(c, key, token, s.lease))
	})
	if strings.HasPrefix(string(found), s.owner) {
		// Ours, though we do not hold it: the answer to an earlier claim, or its release, was lost.
		found, err = s.conn.do(func(c rueidis.Client) rueidis.RedisResult {
			call := s.leaseCall(key, string(found), token)
			return leaseScript.Exec(ctx, c, call.Keys, call.Args)
		})
	}
	switch {
	case err != nil:
		return store.Claim{}, err
	case found == nil:
		return store.Claim{State: store.Acquired}, nil
	case strings.HasPrefix(string(found), claimedPrefix):
		return store.Claim{State: store.Busy}, nil
	}
	hex, done := strings.CutPrefix(string(found), donePrefix)
	digest, err := strconv.ParseUint(hex, 16, 64)
	if !done || err != nil {
		return store.Claim{}, store.ErrUnreadable
	}
	return store.Claim{State: store.Done, Digest: digest}, nil
}

func (s *redisStore) claimCommand(c rueidis.Client, key, token string, lease time.Duration) rueidis.Completed {
	return c.B().Set().Key(s.recordKey(key)).Value(token).Nx().Get().Px(lease).Build()
}

// Complete replaces whatever the key holds: the event has succeeded, even if its lease has passed to another replica.
// It reserves no memory, as the record takes the place of the claim.
func (s *redisStore) Complete(ctx context.Context, key string, digest uint64) error {
	err := s.set(ctx, s.recordKey(key), donePrefix+strconv.FormatUint(digest, 16), s.Retention)
	if err == nil {
		s.claims.Delete(key)
	}
	return err
}

func (s *redisStore) Note(ctx context.Context, key string) ([]byte, error) {
	return s.conn.do(func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, c.B().Get().Key(s.noteKey(key)).Build())
	})
}

func (s *redisStore) SetNote(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if value == nil {
		_, err := s.conn.do(func(c rueidis.Client) rueidis.RedisResult {
			return c.Do(ctx, c.B().Getdel().Key(s.noteKey(key)).Build())
		})
		return err
	}
	if err := s.reserve(len(key) + len(value)); err != nil {
		return err
	}
	return s.set(ctx, s.noteKey(key), string(value), ttl)
}

func (s *redisStore) set(ctx context.Context, key, value string, ttl time.Duration) error {
	milliseconds := max(1, (ttl + time.Millisecond - 1).Milliseconds())
	_, err := s.conn.do(func(c rueidis.Client) rueidis.RedisResult {
		return c.Do(ctx, c.B().Set().Key(key).Value(value).PxMilliseconds(milliseconds).Build())
	})
	return err
}

// Close leaves any claim still held to its lease, as its attempt may still be running.
func (s *redisStore) Close() error {
	s.stop()
	s.conn.close()
	s.renewer.Wait()
	return nil
}
