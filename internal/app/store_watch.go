package app

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
)

// WatchedStore checks the health of a store, and logs and counts its errors, so that callers need only try again.
type WatchedStore struct {
	store.Store
	log      *slog.Logger
	failures *prometheus.CounterVec
	logLimit map[store.Operation]*rate.Sometimes

	up     atomic.Bool
	outage atomic.Pointer[string] // the error that the present outage was announced with
}

func newWatchedStore(reg prometheus.Registerer, log *slog.Logger) *WatchedStore {
	w := &WatchedStore{log: log, logLimit: map[store.Operation]*rate.Sometimes{}}
	w.failures = promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
		Name: "webhooks_store_errors_total", Help: "Errors of the idempotency store.",
	}, []string{"operation"})
	for _, operation := range store.Operations {
		w.failures.WithLabelValues(string(operation))
		w.logLimit[operation] = &rate.Sometimes{Interval: 30 * time.Second}
	}
	return w
}

// Up reports whether the store passed its last health check.
func (w *WatchedStore) Up() bool { return w.up.Load() }

// watch checks the store each second until ctx ends, and logs when it goes and when it is back.
func (w *WatchedStore) watch(ctx context.Context) {
	for ; ctx.Err() == nil; _ = wait.For(ctx, time.Second) {
		err := w.Ping(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && w.outage.CompareAndSwap(nil, new(err.Error())):
			w.log.Error("the store is down; events wait", "error", err)
		case err == nil && w.outage.Swap(nil) != nil:
			w.log.Info("the store is back")
		}
		w.up.Store(err == nil)
		w.report(store.OpPing, err)
	}
}

// report counts an error. It logs it too, unless it repeats the outage's or its operation was logged lately.
func (w *WatchedStore) report(operation store.Operation, err error) {
	if err == nil || errors.Is(err, context.Canceled) {
		return
	}
	w.failures.WithLabelValues(string(operation)).Inc()
	if outage := w.outage.Load(); outage == nil || *outage != err.Error() {
		w.logLimit[operation].Do(func() { w.log.Error("a store operation failed", "operation", operation, "error", err) })
	}
}

// Claim is [store.Store.Claim], with its error reported.
func (w *WatchedStore) Claim(ctx context.Context, key string) (store.Claim, error) {
	claim, err := w.Store.Claim(ctx, key)
	w.report(store.OpClaim, err)
	return claim, err
}

// Complete is [store.Store.Complete], with its error reported.
func (w *WatchedStore) Complete(ctx context.Context, key string, digest uint64) error {
	err := w.Store.Complete(ctx, key, digest)
	w.report(store.OpComplete, err)
	return err
}

// Note is [store.Store.Note], with its error reported.
func (w *WatchedStore) Note(ctx context.Context, key string) ([]byte, error) {
	value, err := w.Store.Note(ctx, key)
	w.report(store.OpNote, err)
	return value, err
}

// SetNote is [store.Store.SetNote], with its error reported.
func (w *WatchedStore) SetNote(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	err := w.Store.SetNote(ctx, key, value, ttl)
	w.report(store.OpNote, err)
	return err
}
