package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

const (
	idle      = 'I'     // the status of a connection that is in no transaction
	leaseLost = "WH001" // the SQLSTATE of webhooks_store.lease_lost

	// maxExcuses is how often a transaction may break off at no charge while the database is well. More often than that,
	// the handler must be the cause, and would otherwise run for ever.
	maxExcuses = 5
)

var errNoStore = errors.New("this handler needs a Postgres store: set STORE_URL, or in a test use postgrestest")

// transaction is one run of a handler, for one event or for a batch.
type transaction struct {
	*Store
	records    []*store.Record
	claims     []*claim
	began      time.Time
	limit      time.Duration // the attempt's timeout
	tx         *handlerTx
	committing bool
}

// transact runs fn, and commits its writes together with the records.
func transact(ctx context.Context, records []*store.Record, fn func(pgx.Tx) error) error {
	t := &transaction{records: records, began: time.Now()}
	for _, record := range records {
		if record == nil || record.Transactor == nil {
			return errNoStore
		}
		if record.Committed() {
			return nil // A middleware has called the handler again.
		}
		record.Begin()
		t.claims = append(t.claims, record.Transactor.(*claim))
	}
	deadline, _ := ctx.Deadline()
	t.Store, t.limit = t.claims[0].store, max(0, time.Until(deadline))
	if ctx.Err() != nil {
		return ctx.Err()
	}

	conn, err := t.handlers.Acquire(ctx)
	if err != nil {
		return fault(err)
	}
	defer conn.Release() // After a panic it is still in a transaction, and the pool closes it.
	if t.tx, err = newHandlerTx(ctx, conn.Conn(), t.limit); err != nil {
		return fault(err)
	}
	defer t.tx.over.Store(true)

	err = fn(t.tx)
	t.tx.over.Store(true)
	if err == nil || errors.Is(err, pgx.ErrTxClosed) {
		err = cmp.Or(t.tx.beginErr, err)
	}
	if t.tx.endedBySQL() {
		return webhook.Permanent(errors.New("the handler's own SQL ended its transaction, so its writes may have been kept"))
	}
	if err == nil {
		err = t.commit(ctx)
	}
	if err != nil {
		return t.fail(ctx, err)
	}
	return nil
}

// These turn claims into records. If a lease has passed to another attempt they raise, and the COMMIT that is sent with
// them is skipped. A row is missing only if a crash has lost it, and then nobody else holds the event either.
const (
	commitInto = "INSERT INTO webhooks_store.records AS r (expires, id, digest, follow_ups) "
	ifLeased   = ` ON CONFLICT (id) DO UPDATE SET
		expires = excluded.expires, digest = excluded.digest, follow_ups = excluded.follow_ups,
		lease = CASE WHEN r.lease BETWEEN $2 AND $3 THEN NULL ELSE webhooks_store.lease_lost() END`

	commitOne  = commitInto + "VALUES (statement_timestamp() + $1, $4, $5, $6)" + ifLeased // costs less than arrays
	commitMany = commitInto +
		"SELECT statement_timestamp() + $1, unnest($4::uuid[]), unnest($5::bigint[]), unnest($6::bytea[])" + ifLeased
)

func (t *transaction) commit(ctx context.Context) error {
	rows, newest := make([]*row, len(t.records)), int64(0)
	for i, record := range t.records {
		rows[i], newest = &row{id: t.claims[i].id, digest: int64(record.Digest)}, max(newest, t.claims[i].lease)
		if followUps := record.FollowUps(); len(followUps) > 0 {
			rows[i].value, _ = json.Marshal(followUps) // strings and bytes cannot fail
		}
	}
	t.committing = ctx.Err() == nil && !t.tx.conn.IsClosed()
	write := statement(commitOne, t.Retention, t.firstLease, newest, [16]byte(rows[0].id), rows[0].digest, rows[0].value)
	if len(rows) > 1 {
		c := columnsOf(rows)
		write = statement(commitMany, t.Retention, t.firstLease, newest, c.ids, c.digests, c.values)
	}
	if err := t.tx.send(ctx, write, statement("COMMIT")); err != nil {
		return err
	}
	for i, record := range t.records {
		t.claims[i].committed.Store(true)
		record.MarkCommitted()
	}
	return nil
}

// fail rolls back, and returns err if the event is to blame, or else a [store.Fault].
func (t *transaction) fail(ctx context.Context, err error) error {
	cutOff, code := t.tx.cutOff(), ""
	if t.tx.refusal != nil {
		code = t.tx.refusal.Code
	}
	// A COMMIT that ran out of time may have happened. Only the next claim can tell.
	timedOut := !t.committing &&
		(ctx.Err() != nil || cutOff && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)))
	cause := err
	if code != "" {
		cause = t.tx.refusal
	}

	// This must end before the chain gives up on a handler that has overrun, which would be charged.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(t.limit, timeout)/2)
	defer cancel()
	if !cutOff && t.tx.conn.PgConn().TxStatus() != idle {
		_, _ = t.tx.conn.Exec(ctx, "ROLLBACK") // If it fails the pool closes the connection, to the same effect.
	}

	// A renewal changes the claim's row, which a transaction that keeps its first snapshot can then never write.
	metRenewal := t.committing && time.Since(t.began) > t.leaseTime/renewalsPerLease
	switch {
	case code == pgerrcode.SerializationFailure && metRenewal:
		return fmt.Errorf("above READ COMMITTED, a transaction must end within a quarter of STORE_LEASE: %w", err)
	case code == leaseLost, code == pgerrcode.SerializationFailure, code == pgerrcode.DeadlockDetected,
		code == pgerrcode.DiskFull:
		return fault(cause)
	case !cutOff && !timedOut && !isServerFault(code):
		return err
	case t.Ping(ctx) != nil || t.lastUnwell.Load() > t.began.UnixNano():
		return fault(cause)
	case timedOut || !t.excuse(ctx):
		return err
	}
	t.handlers.Reset() // The other connections may be as dead, after a quick restart.
	return fault(cause)
}

// excuse counts a transaction that broke off while the database was well, and reports whether it is still free.
func (t *transaction) excuse(ctx context.Context) bool {
	key := "broken/" + t.records[0].Key
	marks, err := t.Note(ctx, key)
	if err == nil && len(marks) < maxExcuses {
		err = t.SetNote(ctx, key, append(marks, 'x'), time.Hour)
	}
	return err != nil || len(marks) < maxExcuses
}

// fault keeps only the text of err, so that no mark of the handler's, such as Permanent, can decide the event's fate.
func fault(err error) error { return store.Fault(errors.New("postgres: " + err.Error())) }
