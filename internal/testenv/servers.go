package testenv

import (
	"cmp"
	"context"
	"os"
	"sync"
)

// Servers is a broker and a store, each either started here or named by [EnvAMQPURL] and [EnvRedisURL].
type Servers struct {
	AMQPURL  string
	RedisURL string
	Rabbit   *Rabbit // nil when the broker was already running
	Valkey   *Valkey // nil when the store was already running

	Postgres *Postgres // nil unless StartPostgres has started it
}

// StartServers starts whichever of the two the environment does not name.
func StartServers(ctx context.Context) (*Servers, error) {
	var (
		s                    Servers
		rabbitErr, valkeyErr error
		wg                   sync.WaitGroup
	)
	wg.Go(func() { s.AMQPURL, rabbitErr = s.startRabbit(ctx) })
	wg.Go(func() { s.RedisURL, valkeyErr = s.startValkey(ctx) })
	wg.Wait()
	if err := cmp.Or(rabbitErr, valkeyErr); err != nil {
		s.Close()
		return nil, err
	}
	return &s, nil
}

// Close stops the servers that were started here.
func (s *Servers) Close() {
	if s.Rabbit != nil {
		s.Rabbit.Close()
	}
	if s.Valkey != nil {
		s.Valkey.Close()
	}
	if s.Postgres != nil {
		s.Postgres.Close()
	}
}

func (s *Servers) startRabbit(ctx context.Context) (url string, err error) {
	if url = os.Getenv(EnvAMQPURL); url != "" {
		return url, nil
	}
	s.Rabbit, err = StartRabbit(ctx, RabbitOptions{Plugins: []string{Management, Shovel}})
	if err != nil {
		return "", err
	}
	return s.Rabbit.URL(), nil
}

func (s *Servers) startValkey(ctx context.Context) (url string, err error) {
	if url = os.Getenv(EnvRedisURL); url != "" {
		return url, nil
	}
	if s.Valkey, err = StartValkey(ctx); err != nil {
		return "", err
	}
	return s.Valkey.URL(), nil
}
