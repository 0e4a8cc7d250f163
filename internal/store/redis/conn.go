package redis

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"
	"golang.org/x/sync/singleflight"

	"example.com/webhooks/internal/store"
)

// conn makes its client on first use, since rueidis cannot make one while the server is down. From then on the client
// reconnects by itself.
type conn struct {
	option  rueidis.ClientOption
	dialing singleflight.Group
	current atomic.Pointer[rueidis.Client]
	closed  atomic.Bool
}

// use runs f with the client, and words its error for the operator.
func (c *conn) use(f func(rueidis.Client) error) error {
	client, err := c.client()
	if err == nil {
		err = f(*client)
	}
	switch {
	case err == nil:
		return nil
	case c.closed.Load():
		return store.ErrClosed
	case refused(err, "WRONGPASS"), refused(err, "NOAUTH"):
		err = fmt.Errorf("the user name or password in STORE_URL is wrong or missing: %w", err)
	case refused(err, "READONLY"):
		c.discard(client) // After a failover the address leads to the new primary, but the connection does not.
	}
	return fmt.Errorf("redis at %s: %w", c.option.InitAddress[0], err)
}

// refused reports whether err is the server's answer with that error code.
func refused(err error, code string) bool { return err != nil && strings.HasPrefix(err.Error(), code) }

// do runs a command that answers with a string or with nil.
func (c *conn) do(command func(rueidis.Client) rueidis.RedisResult) (answer []byte, err error) {
	err = c.use(func(client rueidis.Client) error {
		answer, err = stringOrNil(command(client))
		return err
	})
	return answer, err
}

func stringOrNil(result rueidis.RedisResult) ([]byte, error) {
	answer, err := result.ToString()
	if rueidis.IsRedisNil(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []byte(answer), nil
}

func (c *conn) client() (*rueidis.Client, error) {
	for !c.closed.Load() {
		if client := c.current.Load(); client != nil {
			return client, nil
		}
		if _, err, _ := c.dialing.Do("", func() (any, error) { return nil, c.dial() }); err != nil {
			return nil, err
		}
	}
	c.discard(c.current.Load()) // in case a dial ended after close
	return nil, store.ErrClosed
}

func (c *conn) dial() error {
	client, err := newClient(c.option)
	if err != nil && c.option.Sentinel.MasterSet != "" && c.option.Password != "" {
		// Sentinels get the URL's credentials only now, since those that need none refuse a user they do not know.
		// The error is that of the last Sentinel tried, which may be down and so say nothing about a password.
		option := c.option
		option.Sentinel.Username, option.Sentinel.Password = option.Username, option.Password
		var second error
		if client, second = newClient(option); second == nil || refused(err, "NOAUTH") {
			err = second
		}
	}
	if err == nil && !c.current.CompareAndSwap(nil, &client) {
		client.Close() // Another dial ended just before this one began.
	}
	return err
}

// newClient closes the client that rueidis sometimes returns with an error.
func newClient(option rueidis.ClientOption) (rueidis.Client, error) {
	client, err := rueidis.NewClient(option)
	if err != nil && client != nil {
		client.Close()
	}
	return client, err
}

// discard closes client, so that the next command dials afresh.
func (c *conn) discard(client *rueidis.Client) {
	if client != nil && c.current.CompareAndSwap(client, nil) {
		(*client).Close()
	}
}

func (c *conn) close() {
	c.closed.Store(true)
	c.discard(c.current.Load())
}
