package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/store/embedded"
	"example.com/webhooks/internal/store/postgres"
	"example.com/webhooks/internal/store/redis"
	"example.com/webhooks/internal/wait"
)

// StoreSettings choose the store and say how long it remembers.
type StoreSettings struct {
	URL       string        `env:"STORE_URL" secret:"true" doc:"A redis:// or rediss:// URL of Redis 7 or Valkey, which several replicas need; empty for the embedded store."`
	CAFile    string        `env:"STORE_CA_FILE" doc:"PEM file of the private CA that signed the certificate of a rediss:// server."`
	DataDir   string        `env:"DATA_DIR" envDefault:"./data" doc:"Directory of the embedded store; it must outlast the process."`
	Retention time.Duration `env:"STORE_RETENTION" envDefault:"168h" doc:"How long an id that succeeded is remembered."`
	Lease     time.Duration `env:"STORE_LEASE" envDefault:"10s" doc:"How long a claim in Redis outlives a replica that died holding it."`
}

// minStoreDuration keeps a lease longer than the round trip that renews it.
const minStoreDuration = 100 * time.Millisecond

// Embedded reports whether records are kept in DataDir, which only one process can use.
func (s StoreSettings) Embedded() bool { return s.URL == "" }

// Problems returns what is wrong with the settings, by variable name.
func (s StoreSettings) Problems() map[string]error {
	problems := map[string]error{}
	for name, d := range map[string]time.Duration{"STORE_RETENTION": s.Retention, "STORE_LEASE": s.Lease} {
		if d < minStoreDuration {
			problems[name] = fmt.Errorf("must be at least %s, not %s", minStoreDuration, d)
		}
	}
	if s.Embedded() && s.DataDir == "" {
		problems["DATA_DIR"] = errors.New("must name a directory, unless STORE_URL is set")
	}
	if postgres.IsURL(s.URL) {
		maps.Copy(problems, postgres.Server{URL: s.URL, CAFile: s.CAFile}.Problems())
	} else {
		maps.Copy(problems, redis.Config{URL: s.URL, CAFile: s.CAFile}.Problems())
	}
	return problems
}

func openStore(s Settings, log *slog.Logger) (store.Store, error) {
	switch {
	case len(s.ActiveRoutes()) == 0:
		return store.NewMemory(), nil // An ingress alone remembers nothing, and must not lock DATA_DIR.
	case s.Store.Embedded():
		return embedded.Open(s.Store.DataDir, s.Broker.Namespace, s.Store.Retention, log)
	case postgres.IsURL(s.Store.URL):
		server := postgres.Server{URL: s.Store.URL, CAFile: s.Store.CAFile, Declare: s.Broker.Declare}
		return postgres.Open(server, s.Store.Lease, store.Config{
			Namespace: s.Broker.Namespace, Retention: s.Store.Retention, Log: log,
			Report: func(operation store.Operation, err error) {
				log.Error("a store operation failed", "operation", operation, "error", err)
			},
		})
	}
	return redis.Open(redis.Config{
		URL: s.Store.URL, CAFile: s.Store.CAFile, Namespace: s.Broker.Namespace,
		Retention: s.Store.Retention, Lease: s.Store.Lease,
	}, log)
}

const storePingEvery = time.Second

// WatchedStore is the open store, with a health check that runs until it is closed.
type WatchedStore struct {
	store.Store
	log *slog.Logger
	up  atomic.Bool
}

func newStore(s Settings, log *slog.Logger) (*WatchedStore, func(), error) {
	engine, err := openStore(s, log)
	if err != nil {
		return nil, nil, err
	}
	watched := &WatchedStore{Store: engine, log: log}
	ctx, stop := context.WithCancel(context.Background())
	go watched.watch(ctx)
	return watched, func() {
		stop()
		if err := engine.Close(); err != nil {
			log.Error("cannot close the store", "error", err)
		}
	}, nil
}

// Up reports whether the store passed its last health check.
func (w *WatchedStore) Up() bool { return w.up.Load() }

// watch pings the store until ctx ends, and logs when it goes and when it is back.
func (w *WatchedStore) watch(ctx context.Context) {
	for down := false; ctx.Err() == nil; _ = wait.For(ctx, storePingEvery) {
		err := w.Ping(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !down:
			w.log.Error("the store is down; events wait", "error", err)
		case err == nil && down:
			w.log.Info("the store is back")
		}
		down = err != nil
		w.up.Store(!down)
	}
}
