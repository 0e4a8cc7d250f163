package harness

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// Database is a Postgres client. It connects when it is needed. After the server restarts, call Reset.
type Database struct {
	*pgxpool.Pool

	t T
}

// NewDatabase returns a client that lasts until the test ends.
func NewDatabase(t T, url string) *Database {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return &Database{Pool: pool, t: t}
}

// Exec runs statements, and requires that they succeed.
func (d *Database) Exec(sql string) {
	d.t.Helper()
	_, err := d.Pool.Exec(context.Background(), sql)
	require.NoError(d.t, err)
}

// Number returns the one value of a query's one row.
func (d *Database) Number(sql string) (n int64) {
	d.t.Helper()
	require.NoError(d.t, d.QueryRow(context.Background(), sql).Scan(&n))
	return n
}

// Rows returns a query's rows, each as a struct with a field for each column, in order.
func Rows[Row any](d *Database, sql string) []Row {
	d.t.Helper()
	rows, _ := d.Query(context.Background(), sql) // collecting reports the error
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
	require.NoError(d.t, err)
	return all
}
