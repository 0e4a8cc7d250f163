// Package postgrestest runs the handlers of postgres.On and postgres.OnBatch on a real database.
//
//	worker, db := postgrestest.NewWorker(t, routes, "CREATE TABLE credits (customer text, amount bigint)")
//	result := worker.Deliver("stripe.invoice.paid", `{"id":"evt_1"}`)
//
// It starts one Postgres for the package's tests, unless WEBHOOKS_TEST_POSTGRES_URL names one.
package postgrestest

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/store/postgres"
	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/internal/webhook/webhooktest"
)

// NewWorker makes a new database, runs the SQL of setup in it, and returns a worker whose store is there and a pool for
// the test's own queries. All of them end with the test. Under -short the test is skipped.
func NewWorker(tb testing.TB, routes []webhook.Route, setup ...string) (*webhooktest.Worker, *pgxpool.Pool) {
	tb.Helper()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	url := testenv.PostgresURL(tb)
	db, err := pgxpool.New(tb.Context(), url)
	check(err)
	tb.Cleanup(db.Close)
	for _, sql := range append([]string{postgres.Schema}, setup...) {
		_, err := db.Exec(tb.Context(), sql)
		check(err)
	}

	keys, err := postgres.Open(postgres.Server{URL: url}, time.Minute, store.Config{
		Namespace: "test", Retention: 24 * time.Hour, Log: webhooktest.Logger(tb),
		Report: func(operation store.Operation, err error) { tb.Logf("store: %s: %v", operation, err) },
	})
	check(err)
	tb.Cleanup(func() { _ = keys.Close() })
	return webhooktest.NewWorkerOn(tb, routes, keys), db
}
