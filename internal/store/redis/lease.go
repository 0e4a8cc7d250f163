package redis

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

// holdScript leases a key that is free or holds the expected token, and answers nil. Otherwise it answers with what the
// key holds. Taking a free key restores the claims that a restart of the server forgot. It is sent whole each time:
// loading it first would need every node of a cluster, so one dead node would stop all renewals.
var holdScript = rueidis.NewLuaScriptNoSha(`
local found = redis.call('GET', KEYS[1])
if found and found ~= ARGV[1] then return found end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
return false`)

// releaseScript frees a key only if it holds the given token.
var releaseScript = rueidis.NewLuaScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return false`)

func (s *redisStore) hold(key, expected, token string) rueidis.LuaExec {
	return rueidis.LuaExec{
		Keys: []string{s.recordKey(key)},
		Args: []string{expected, token, strconv.FormatInt(s.lease.Milliseconds(), 10)},
	}
}

func (s *redisStore) Release(ctx context.Context, key string) {
	s.renewing.RLock()
	token := s.claims.Drop(key)
	s.renewing.RUnlock()
	if token == "" {
		return
	}
	// An attempt that was cancelled still frees its key, or the next replica would wait out the lease.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisTimeout)
	defer cancel()
	_, _ = s.conn.do(ctx, func(c rueidis.Client) rueidis.RedisResult {
		return releaseScript.Exec(ctx, c, []string{s.recordKey(key)}, []string{token})
	})
}

// renewLoop renews three times in a lease, so one failure costs no claim.
func (s *redisStore) renewLoop(ctx context.Context) {
	ticker := time.NewTicker(s.lease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := s.renew(ctx); err != nil && ctx.Err() == nil {
				s.log.Warn("cannot renew claims: another replica may repeat a running attempt", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *redisStore) renew(ctx context.Context) error {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	var holds []rueidis.LuaExec
	for key, token := range s.claims.Leases() {
		holds = append(holds, s.hold(key, token, token))
	}
	if len(holds) == 0 {
		return nil
	}
	client, err := s.conn.client(ctx)
	if err != nil {
		return err
	}
	for _, result := range holdScript.ExecMulti(ctx, client, holds...) {
		if err := result.Error(); err != nil && !rueidis.IsRedisNil(err) {
			return err
		}
	}
	return nil
}
