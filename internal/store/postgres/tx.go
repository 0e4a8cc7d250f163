package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// session is what is kept with each connection for handlers.
type session struct {
	// pgx's own transactions, made without a BEGIN. One passes calls to the connection, and the other refuses them.
	open, ended pgx.Tx
	// refusal is the server's last error in this transaction. A handler may wrap, reword or drop the one it was given.
	refusal *pgconn.PgError
}

func sessionOf(conn *pgconn.PgConn) *session {
	const key = "session"
	if conn.CustomData()[key] == nil {
		conn.CustomData()[key] = &session{}
	}
	return conn.CustomData()[key].(*session)
}

func withSessions(config *pgxpool.Config) *pgxpool.Config {
	staysOpen := config.ConnConfig.OnPgError
	config.ConnConfig.OnPgError = func(conn *pgconn.PgConn, refusal *pgconn.PgError) bool {
		if refusal.Code != pgerrcode.InFailedSQLTransaction {
			sessionOf(conn).refusal = refusal
		}
		return staysOpen(conn, refusal)
	}
	return config
}

// handlerTx is the [pgx.Tx] of a handler. It begins with its first statement, which for Exec saves a round trip, and
// only its caller can end it.
type handlerTx struct {
	*session
	ctx      context.Context // the attempt's
	conn     *pgx.Conn
	begin    []string // the statements that start it, until they are sent
	beginErr error
	over     atomic.Bool
}

func newHandlerTx(ctx context.Context, conn *pgx.Conn, limit time.Duration) (t *handlerTx, err error) {
	s := sessionOf(conn.PgConn())
	if s.refusal = nil; s.open == nil {
		nothing := pgx.TxOptions{BeginQuery: ";", CommitQuery: ";"}
		if s.ended, err = conn.BeginTx(ctx, nothing); err == nil && s.ended.Commit(ctx) == nil {
			s.open, err = conn.BeginTx(ctx, nothing)
		}
		if s.open == nil {
			return nil, cmp.Or(err, errors.New("the connection was lost"))
		}
	}
	// The server ends the transaction of a replica that is frozen or cut off, and so frees its locks.
	giveUp := fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = '%ds'", limit/time.Second+1)
	return &handlerTx{session: s, ctx: ctx, conn: conn, begin: []string{"BEGIN", giveUp}}, nil
}

// send runs statements in one round trip, with the BEGIN if that is still due.
func (t *handlerTx) send(ctx context.Context, statements ...*pgx.QueuedQuery) error {
	var batch pgx.Batch
	for _, sql := range t.begin {
		batch.Queue(sql)
	}
	batch.QueuedQueries, t.begin = append(batch.QueuedQueries, statements...), nil
	return t.conn.SendBatch(ctx, &batch).Close()
}

// begun returns pgx's own transaction, after the BEGIN.
func (t *handlerTx) begun() pgx.Tx {
	if t.over.Load() {
		return t.ended
	}
	if t.begin != nil {
		_, t.beginErr = t.conn.Exec(t.ctx, strings.Join(t.begin, ";"))
		t.begin = nil
	}
	if t.beginErr != nil {
		return t.ended
	}
	return t.open
}

func (t *handlerTx) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	if t.over.Load() || t.begin == nil || len(args) == 0 || isOption(args[0]) {
		return t.begun().Exec(ctx, sql, args...)
	}
	if err = t.send(ctx, keepTag(statement(sql, args...), &tag)); t.conn.PgConn().TxStatus() == idle {
		t.beginErr = err // The statement could not be prepared or encoded, so the BEGIN was not sent.
	}
	return tag, err
}

// endedBySQL reports whether the handler has run a COMMIT or a ROLLBACK of its own.
func (t *handlerTx) endedBySQL() bool {
	return t.begin == nil && t.beginErr == nil && !t.conn.IsClosed() && t.conn.PgConn().TxStatus() == idle
}

// cutOff reports whether the connection was lost. pgx also closes it for an argument that it cannot encode in a batch.
func (t *handlerTx) cutOff() bool {
	return t.conn.IsClosed() && (t.beginErr == nil || !strings.Contains(t.beginErr.Error(), "preprocessing batch (build)"))
}

// isOption reports whether an argument tells pgx how to send a statement, which a batch would not heed.
func isOption(arg any) bool {
	switch arg.(type) {
	case pgx.QueryExecMode, pgx.QueryRewriter:
		return true
	}
	return false
}

func (t *handlerTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return t.begun().Query(ctx, sql, args...)
}

func (t *handlerTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return t.begun().QueryRow(ctx, sql, args...)
}

func (t *handlerTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	return t.begun().SendBatch(ctx, batch)
}

func (t *handlerTx) CopyFrom(
	ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource,
) (int64, error) {
	return t.begun().CopyFrom(ctx, table, columns, rows)
}

func (t *handlerTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return t.begun().Prepare(ctx, name, sql)
}

func (t *handlerTx) Begin(ctx context.Context) (pgx.Tx, error) { return t.begun().Begin(ctx) }
func (t *handlerTx) LargeObjects() pgx.LargeObjects            { return t.begun().LargeObjects() }
func (t *handlerTx) Conn() *pgx.Conn                           { return t.begun().Conn() }

var errNotYours = errors.New("a handler cannot end its transaction: return nil to commit it, or an error to roll back")

func (*handlerTx) Commit(context.Context) error   { return errNotYours }
func (*handlerTx) Rollback(context.Context) error { return errNotYours }
