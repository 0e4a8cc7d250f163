package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/store/postgres"
	"example.com/webhooks/internal/store/postgres/postgrestest"
	"example.com/webhooks/internal/testenv"
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/internal/webhook/webhooktest"
	"example.com/webhooks/tests/storetest"
)

const table = "CREATE TABLE credits (n int CHECK (n <> 7))"

const deferredDuplicate = "CREATE TABLE t (n int UNIQUE INITIALLY DEFERRED); INSERT INTO t VALUES (1), (1)"

type step = func(context.Context, pgx.Tx) error

func credit(ctx context.Context, tx pgx.Tx, n int) error {
	_, err := tx.Exec(ctx, "INSERT INTO credits VALUES ($1)", n)
	return err
}

func credits(t *testing.T, db *pgxpool.Pool) (n int) {
	require.NoError(t, db.QueryRow(t.Context(), "SELECT count(*) FROM credits").Scan(&n))
	return n
}

func exec(sql string, args ...any) step {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	}
}

func raise(code string) step { return exec("DO $$ BEGIN RAISE SQLSTATE '" + code + "'; END $$") }

// crediting returns a route that writes a row, publishes a receipt, and then takes the step.
func crediting(then step, opts ...webhook.Option) []webhook.Route {
	return []webhook.Route{postgres.On("credit", "#", func(ctx context.Context, tx pgx.Tx, e webhook.Event[int]) error {
		if err := errors.Join(credit(ctx, tx, e.Data), webhook.Publish(ctx, "receipt", e.Data)); err != nil {
			return err
		}
		return then(ctx, tx)
	}, opts...)}
}

func TestTheWritesTheRecordAndTheFollowUpsCommitTogether(t *testing.T) {
	t.Parallel()
	var leaked pgx.Tx
	worker, db := postgrestest.NewWorker(t, crediting(func(ctx context.Context, tx pgx.Tx) error {
		leaked = tx
		assert.Error(t, tx.Commit(ctx))
		assert.Error(t, tx.Rollback(ctx))
		assert.Error(t, pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { return credit(ctx, savepoint, 7) }))
		return nil
	}), table)

	crashed := worker.Deliver("paid", "1", webhooktest.Crash())
	assert.Empty(t, crashed.Published)
	again := crashed.Redeliver()
	assert.Equal(t, webhook.Duplicate, again.Outcome)
	require.Len(t, again.Published, 1)
	assert.Equal(t, "1", again.Published[0].Body)
	assert.ErrorIs(t, credit(t.Context(), leaked, 1), pgx.ErrTxClosed)
	assert.Equal(t, 1, credits(t, db))
}

func TestAHandlersOwnFailureIsChargedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step step
		runs int
	}{
		"an error":     {func(context.Context, pgx.Tx) error { return errors.New("no") }, 1},
		"a panic":      {func(context.Context, pgx.Tx) error { panic("no") }, 1},
		"a constraint": {exec("INSERT INTO credits VALUES (7)"), 1},
		"a slow query": {exec("SELECT pg_sleep(60)"), 1},
		"a late nil":   {func(ctx context.Context, _ pgx.Tx) error { <-ctx.Done(); return nil }, 1},
		"a dropped error": {func(ctx context.Context, tx pgx.Tx) error {
			_ = credit(ctx, tx, 7)
			return nil
		}, 1},
		"rows left open": {func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, "SELECT 1")
			return err
		}, 1},
		"its own deadline": {func(ctx context.Context, tx pgx.Tx) error {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			return exec("SELECT pg_sleep(60)")(ctx, tx)
		}, 1},
		"a statement timeout":       {exec("SET LOCAL statement_timeout = 1; SELECT pg_sleep(60)"), 1},
		"a deferred key":            {exec(deferredDuplicate), 1},
		"ending its own connection": {exec("SELECT pg_terminate_backend(pg_backend_pid())"), 6},
		"making itself read-only":   {exec("SET TRANSACTION READ ONLY"), 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var runs atomic.Int32
			var mended atomic.Bool
			worker, db := postgrestest.NewWorker(t, crediting(func(ctx context.Context, tx pgx.Tx) error {
				if runs.Add(1); mended.Load() {
					return nil
				}
				return c.step(ctx, tx)
			}, webhook.Timeout(4*time.Second)), table)

			failed := worker.Deliver("paid", "1")
			require.Equal(t, webhook.Retried, failed.Outcome)
			assert.InDelta(t, c.runs, runs.Load(), 2, "a stall of the test's server earns a free run")
			assert.Empty(t, failed.Published)
			assert.Zero(t, credits(t, db))

			mended.Store(true)
			done := failed.Next()
			assert.Equal(t, webhook.Done, done.Outcome)
			assert.Len(t, done.Published, 1)
			assert.Equal(t, 1, credits(t, db))
		})
	}
}

// The first statement goes with the BEGIN, by a path of its own.
func TestAFirstStatementThatFailsIsCharged(t *testing.T) {
	t.Parallel()
	steps := []step{
		exec("INSERT INTO credits VALUES ($1)", 7),
		exec("INSERT INTO nowhere VALUES ($1)", 1),
		exec("INSERT INTO credits VALUES ($1)", struct{}{}),
		exec("INSERT INTO credits VALUES ($1)", 1, 2),
		exec("INSERT INTO credits VALUES (@n)", pgx.NamedArgs{"n": 7}),
	}
	runs := 0
	route := postgres.On("credit", "#", func(ctx context.Context, tx pgx.Tx, e webhook.Event[int]) error {
		runs++
		assert.Error(t, steps[e.Data](ctx, tx))
		_ = credit(ctx, tx, 1)
		return nil
	})
	worker, db := postgrestest.NewWorker(t, []webhook.Route{route}, table)
	for i := range steps {
		assert.Equal(t, webhook.Retried, worker.Deliver("paid", strconv.Itoa(i)).Outcome, i)
		assert.Equal(t, i+1, runs, i)
	}
	assert.Zero(t, credits(t, db))
}

func TestWhatIsNobodysFaultIsNotCharged(t *testing.T) {
	t.Parallel()
	var db *pgxpool.Pool
	outside := func(sql string) step {
		return func(ctx context.Context, _ pgx.Tx) error {
			_, err := db.Exec(ctx, sql)
			return err
		}
	}
	var steps []step
	worker, db := postgrestest.NewWorker(t, crediting(func(ctx context.Context, tx pgx.Tx) error {
		if len(steps) == 0 {
			return nil
		}
		next := steps[0]
		steps = steps[1:]
		if err := next(ctx, tx); err != nil {
			return webhook.Permanent(errors.New("the handler hides the cause"))
		}
		return nil
	}), table)

	for i, fault := range []step{
		raise("40P01"), raise("40001"), raise("53100"), raise("25006"),
		exec("SELECT pg_terminate_backend(pg_backend_pid())"),
		outside("UPDATE webhooks_store.records SET lease = 0, expires = now() WHERE lease IS NOT NULL"),
		// The connection is lost during the COMMIT.
		exec(`CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); END';
			CREATE CONSTRAINT TRIGGER die AFTER INSERT ON credits INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die();
			INSERT INTO credits VALUES (0)`),
	} {
		steps = []step{fault}
		result := worker.Deliver("paid", "1", webhooktest.ID(strconv.Itoa(i)))
		require.Equal(t, webhook.Done, result.Outcome, i)
		assert.Len(t, result.Published, 1, i)
		assert.Equal(t, i+1, credits(t, db), i)
	}
}

func TestARealDeadlockChargesNeitherEvent(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	var bothHoldOne sync.WaitGroup
	bothHoldOne.Add(2)
	route := postgres.On("credit", "#", func(ctx context.Context, tx pgx.Tx, e webhook.Event[int]) error {
		err := exec("SELECT pg_advisory_xact_lock($1)", e.Data)(ctx, tx)
		if runs.Add(1) <= 2 {
			bothHoldOne.Done()
			bothHoldOne.Wait()
		}
		return errors.Join(err, exec("SELECT pg_advisory_xact_lock($1)", 1-e.Data)(ctx, tx))
	})
	worker, _ := postgrestest.NewWorker(t, []webhook.Route{route})
	var both sync.WaitGroup
	for _, n := range []string{"0", "1"} {
		both.Go(func() { assert.Equal(t, webhook.Done, worker.Deliver("paid", n, webhooktest.ID(n)).Outcome) })
	}
	both.Wait()
	assert.GreaterOrEqual(t, runs.Load(), int32(3))
}

// workerOn is for tests that need a server or a lease of their own.
func workerOn(t *testing.T, url string, lease time.Duration, routes []webhook.Route) *webhooktest.Worker {
	db, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), table)
	require.NoError(t, err)
	config, _ := storetest.Reporting(t)
	s, err := postgres.Open(postgres.Server{URL: url, Declare: true}, lease, config)
	require.NoError(t, err)
	return webhooktest.NewWorkerOn(t, routes, storetest.CloseAtEnd(t, s))
}

func TestAfterACommitWithNoAnswerTheRecordDecides(t *testing.T) {
	t.Parallel()
	// The handler's transaction commits, and then waits to hear from a standby that does not exist.
	server := testenv.NewPostgres(t, "fsync=off", "synchronous_standby_names=absent", "synchronous_commit=local")
	routes := crediting(exec("SET LOCAL synchronous_commit = on"), webhook.Timeout(2*time.Second))
	result := workerOn(t, server.URL(), time.Minute, routes).Deliver("paid", "1")
	assert.Equal(t, webhook.Duplicate, result.Outcome)
	assert.Len(t, result.Published, 1)
}

func TestASerializableTransactionThatMeetsItsOwnRenewalDoesNotLoop(t *testing.T) {
	t.Parallel()
	url := testenv.PostgresURL(t)
	route := postgres.On("credit", "#", func(ctx context.Context, tx pgx.Tx, _ webhook.Event[int]) error {
		return exec("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT pg_sleep(2)")(ctx, tx)
	})
	result := workerOn(t, url, 400*time.Millisecond, []webhook.Route{route}).Deliver("paid", "1")
	assert.ErrorContains(t, result.Err, "STORE_LEASE")
}

func TestAHandlerThatCommitsBySQLIsParkedRatherThanRepeated(t *testing.T) {
	t.Parallel()
	worker, _ := postgrestest.NewWorker(t, crediting(exec("COMMIT")), table)
	result := worker.Deliver("paid", "1")
	assert.Equal(t, webhook.Parked, result.Outcome)
	assert.ErrorContains(t, result.Err, "ended its transaction")
}

func TestWithoutPostgresTheHandlerSaysWhatItNeeds(t *testing.T) {
	t.Parallel()
	assert.ErrorContains(t, webhooktest.Deliver(t, crediting(nil), "paid", "1").Err, "postgrestest")
}

func TestOnlyTheBadEventOfABatchIsCharged(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]func(webhook.BatchErrors) error{
		"one error":         func(errs webhook.BatchErrors) error { return errors.Join(errs...) },
		"an error for each": func(errs webhook.BatchErrors) error { return errs },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			deadlocked := false
			route := postgres.OnBatch("credit", "#", func(ctx context.Context, tx pgx.Tx, events []webhook.Event[int]) error {
				errs := make(webhook.BatchErrors, len(events))
				for i, e := range events {
					errs[i] = errors.Join(credit(ctx, tx, e.Data), webhook.Publish(e.Context(ctx), "receipt", e.Data))
					if e.Data == 3 && !deadlocked {
						errs[i], deadlocked = raise("40P01")(ctx, tx), true
					}
				}
				return answer(errs)
			})
			worker, db := postgrestest.NewWorker(t, []webhook.Route{route}, table)
			var bodies []string
			for n := range 50 {
				bodies = append(bodies, fmt.Sprint(n))
			}
			for n, result := range worker.DeliverBatch("paid", bodies) {
				if n == 7 {
					assert.Equal(t, webhook.Retried, result.Outcome)
					assert.Empty(t, result.Published)
					continue
				}
				require.Equal(t, webhook.Done, result.Outcome, n)
				require.Len(t, result.Published, 1)
				assert.Equal(t, bodies[n], result.Published[0].Body)
			}
			assert.Equal(t, 49, credits(t, db))
		})
	}
}
