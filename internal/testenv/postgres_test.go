package testenv

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestPostgresKeepsItsDataThroughEveryFault(t *testing.T) {
	t.Parallel()
	p := NewPostgres(t)
	write := func() error { return execSQL(p.URL(), "INSERT INTO kept VALUES (1)") }
	require.NoError(t, execSQL(p.NewPgBouncer(t), "CREATE TABLE kept (n int)"))
	require.ErrorContains(t, execSQL(p.URL(), "ALTER SYSTEM RESET ALL"), "42501", "the user is no superuser")

	conn, err := pgx.Connect(t.Context(), p.URL())
	require.NoError(t, err)
	p.Signal(syscall.SIGSTOP)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, conn.Ping(ctx), context.DeadlineExceeded, "an open session is frozen too")
	p.Signal(syscall.SIGCONT)
	require.NoError(t, write())

	for _, end := range []func(){p.Kill, p.Stop} {
		end()
		require.Error(t, write())
		require.NoError(t, p.Start(t.Context()))
		require.NoError(t, write())
	}

	for _, readOnly := range []bool{true, false} {
		require.NoError(t, p.SetReadOnly(readOnly))
		require.Eventually(t, func() bool { return (write() != nil) == readOnly }, time.Minute, 10*time.Millisecond)
	}
}
