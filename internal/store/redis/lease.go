package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
)

// leaseScript leases a key that is free or holds the expected token, and answers nil. Otherwise it answers with what
// the key holds. A renewal uses PEXPIRE, which a full server still allows; taking a free key restores the claims that a
// restart of the server forgot. The script is sent whole each time: loading it first would need every node of a
// cluster, so one dead node would stop all renewals.
var leaseScript = rueidis.NewLuaScriptNoSha(`
local expected, token, lease = unpack(ARGV)
local found = redis.call('GET', KEYS[1])
if found and found ~= expected then return found end
if found == token then redis.call('PEXPIRE', KEYS[1], lease) else redis.call('SET', KEYS[1], token, 'PX', lease) end
return false`)

// releaseScript frees a key only if it holds the given token.
var releaseScript = rueidis.NewLuaScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return false`)

var errLeaseLost = errors.New("a lease ran out, and another replica has claimed its event")

func (s *redisStore) leaseCall(key, expected, token string) rueidis.LuaExec {
	return rueidis.LuaExec{
		Keys: []string{s.recordKey(key)},
		Args: []string{expected, token, strconv.FormatInt(s.lease.Milliseconds(), 10)},
	}
}

func (s *redisStore) Release(ctx context.Context, key string) {
	s.renewing.RLock()
	claim, _ := s.claims.LoadAndDelete(key)
	s.renewing.RUnlock()
	token, leased := claim.(string)
	if !leased {
		return
	}
	// An attempt that was cancelled still frees its key, or the next replica would wait out the lease.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	_, err := s.conn.do(func(c rueidis.Client) rueidis.RedisResult {
		return releaseScript.Exec(ctx, c, []string{s.recordKey(key)}, []string{token})
	})
	if err != nil && !errors.Is(err, store.ErrClosed) {
		s.Report(store.OpRelease, err)
	}
}

// renewLoop renews three times in a lease, so one failure costs no claim.
func (s *redisStore) renewLoop(ctx context.Context) {
	for next := time.Now(); wait.For(ctx, time.Until(next)) == nil; {
		next = time.Now().Add(s.lease / 3)
		if err := s.renew(ctx); err != nil && ctx.Err() == nil {
			s.Report(store.OpRenew, fmt.Errorf("another replica may repeat a running attempt: %w", err))
		}
	}
}

func (s *redisStore) renew(ctx context.Context) error {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	var calls []rueidis.LuaExec
	for key, claim := range s.claims.Range {
		if token, leased := claim.(string); leased {
			calls = append(calls, s.leaseCall(key.(string), token, token))
		}
	}
	if len(calls) == 0 {
		return nil
	}
	return s.conn.use(func(c rueidis.Client) error {
		for _, result := range leaseScript.ExecMulti(ctx, c, calls...) {
			if found, err := stringOrNil(result); err != nil {
				return err
			} else if strings.HasPrefix(string(found), claimedPrefix) {
				return errLeaseLost
			}
		}
		return nil
	})
}
