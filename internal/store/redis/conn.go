package redis

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/sync/singleflight"

	"example.com/webhooks/internal/store"
)

const (
	// redisTimeout bounds a dial, and the wait for a server that has gone silent.
	redisTimeout = 3 * time.Second
	// flushDelay spaces out the writes of concurrent commands, so that each carries many. A lone command does not wait.
	flushDelay = 200 * time.Microsecond
)

// redisConn makes its client on first use, since rueidis cannot make one while the server is down. From then on the
// client reconnects by itself.
type redisConn struct {
	option  rueidis.ClientOption
	log     *slog.Logger
	dialing singleflight.Group
	warned  sync.Once

	mu      sync.Mutex
	current rueidis.Client
	closed  bool
}

func newRedisConn(config Config, log *slog.Logger) (*redisConn, error) {
	option, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	if err := trustCA(&option, config.CAFile); err != nil {
		return nil, err
	}
	option.DisableCache = true
	option.DisableRetry = true     // Callers retry, and must hear of a fault meanwhile.
	option.PipelineMultiplex = -1  // One connection to a node makes the largest batches.
	option.AlwaysPipelining = true // Notices a dead connection while idle.
	option.MaxFlushDelay = flushDelay
	option.ReadBufferEachConn, option.WriteBufferEachConn = 32<<10, 32<<10
	option.Dialer.Timeout = cmp.Or(option.Dialer.Timeout, redisTimeout)
	option.ConnWriteTimeout = cmp.Or(option.ConnWriteTimeout, redisTimeout)
	option.Sentinel.Dialer, option.Sentinel.TLSConfig = option.Dialer, option.TLSConfig
	return &redisConn{option: option, log: log}, nil
}

// do runs a command that answers with a string, or with nil, which is the error rueidis.Nil.
func (c *redisConn) do(ctx context.Context, command func(rueidis.Client) rueidis.RedisResult) (string, error) {
	client, err := c.client(ctx)
	if err != nil {
		return "", c.explain(err)
	}
	answer, err := command(client).ToString()
	if err == nil || rueidis.IsRedisNil(err) {
		return answer, err
	}
	if strings.HasPrefix(err.Error(), "READONLY") {
		c.discard(client) // After a failover the address leads to the new primary, but the connection does not.
	}
	return "", c.explain(err)
}

func (c *redisConn) explain(err error) error {
	if text := err.Error(); strings.HasPrefix(text, "WRONGPASS") || strings.HasPrefix(text, "NOAUTH") {
		err = fmt.Errorf("the user name or password in STORE_URL is wrong or missing: %w", err)
	}
	return fmt.Errorf("redis at %s: %w", c.option.InitAddress[0], err)
}

func (c *redisConn) client(ctx context.Context) (rueidis.Client, error) {
	if client, err := c.connected(); client != nil || err != nil {
		return client, err
	}
	select {
	case result := <-c.dialing.DoChan("", func() (any, error) { return c.dial() }):
		client, _ := result.Val.(rueidis.Client)
		return client, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *redisConn) connected() (rueidis.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, store.ErrClosed
	}
	return c.current, nil
}

func (c *redisConn) dial() (rueidis.Client, error) {
	if client, err := c.connected(); client != nil || err != nil {
		return client, err // Another dial ended just before this one began.
	}
	client, err := rueidis.NewClient(c.option)
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, err
	}
	c.warned.Do(func() { c.warnOfEviction(client) })

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		client.Close()
		return nil, store.ErrClosed
	}
	c.current = client
	return client, nil
}

// warnOfEviction asks INFO, as hosted servers forbid CONFIG. Records have a TTL, so volatile policies evict them too.
func (c *redisConn) warnOfEviction(client rueidis.Client) {
	info, _ := client.Do(context.Background(), client.B().Info().Section("memory").Build()).ToString()
	fields := map[string]string{}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	if policy := fields["maxmemory_policy"]; policy != "" && policy != "noeviction" && fields["maxmemory"] != "0" {
		c.log.Warn("Redis may evict idempotency records, and duplicates would then run again: "+
			"set its maxmemory-policy to noeviction", "policy", policy)
	}
}

// discard closes client, so that the next command dials afresh.
func (c *redisConn) discard(client rueidis.Client) {
	c.mu.Lock()
	if c.current == client {
		c.current = nil
	}
	c.mu.Unlock()
	client.Close()
}

func (c *redisConn) close() {
	c.mu.Lock()
	client := c.current
	c.current, c.closed = nil, true
	c.mu.Unlock()
	if client != nil {
		client.Close()
	}
}
