package testenv

import (
	"context"
	"strconv"
)

// Valkey is a private Valkey server, or a Redis where that is what the machine has.
type Valkey struct{ *server }

// StartValkey starts a server that keeps nothing on disk, unless args such as "--appendonly", "yes" say otherwise.
func StartValkey(ctx context.Context, args ...string) (*Valkey, error) {
	s, err := newServer(ctx, program{
		commands: []string{"valkey-server", "redis-server"},
		conda:    "valkey-server", image: "valkey/valkey:9", apt: "redis-server", brew: "valkey",
	})
	if err != nil {
		return nil, err
	}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--save", ""}, args...)
	s.hello, s.replies = "PING\r\n", []string{"+PONG", "-NOAUTH"}
	if err := s.Start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return &Valkey{s}, nil
}

// URL returns the server's redis:// URL.
func (v *Valkey) URL() string { return "redis://" + v.Addr() }
