package postgres

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/wait"
)

// sweepPages is how much of a table one transaction clears: about 4,000 records.
const sweepPages = 64

// sweepLoop removes expired rows. Its waits are random, so even a replica that restarts often sweeps.
func (s *Store) sweepLoop() {
	for wait.For(s.life, rand.N(min(s.Retention/2, 2*time.Hour))) == nil {
		s.report(store.OpSweep, s.sweep())
	}
}

// sweep keeps a claim that has ended for longer than any attempt lasts, since its row bars an earlier holder's commit.
func (s *Store) sweep() error {
	const expired = "expires <= now()"
	return errors.Join(s.deleteWhere("webhooks_store.notes", expired),
		s.deleteWhere("webhooks_store.records", expired+" AND (lease IS NULL OR expires < now() - interval '1 hour')"))
}

// deleteWhere goes through the table's pages in order. An index on the expiry would cost every event more.
func (s *Store) deleteWhere(table, condition string) error {
	var pages uint32
	size := statement("SELECT pg_relation_size($1::text) / current_setting('block_size')::int", table)
	size.QueryRow(func(r pgx.Row) error { return r.Scan(&pages) })
	err := s.exec(size)
	for page := uint32(0); page < pages && err == nil; page += sweepPages {
		err = s.exec(statement(forClaims), statement(`
			DELETE FROM `+table+` WHERE ctid = ANY(ARRAY(
				SELECT ctid FROM `+table+` WHERE ctid >= $1 AND ctid < $2 AND `+condition+` FOR UPDATE SKIP LOCKED))`,
			pgtype.TID{BlockNumber: page, Valid: true}, pgtype.TID{BlockNumber: page + sweepPages, Valid: true}))
	}
	return err
}
