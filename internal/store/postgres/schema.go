package postgres

import (
	"context"
	_ "embed" // for Schema
	"fmt"

	"github.com/jackc/pgerrcode"
)

// Schema is the SQL that creates the store's tables, or brings them up to date.
//
//go:embed schema.sql
var Schema string

// schemaVersion is the last migration in [Schema].
const schemaVersion = 1

// ensureSchema does nothing once it has succeeded.
func (s *Store) ensureSchema(ctx context.Context) error {
	if s.hasSchema.Load() {
		return nil
	}
	var version int
	err := s.own.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM webhooks_store.migrations").Scan(&version)
	switch {
	case err != nil && codeOf(err) != pgerrcode.UndefinedTable:
		return err
	case version >= schemaVersion:
	case !s.server.Declare:
		return fmt.Errorf("the schema webhooks_store is at version %d, and this release needs %d: as DECLARE is false, "+
			"have its owner run the SQL that `webhooks store schema` prints", version, schemaVersion)
	default:
		if _, err := s.own.Exec(ctx, Schema); err != nil {
			return fmt.Errorf("cannot create the schema, whose SQL `webhooks store schema` prints: %w", err)
		}
	}
	s.hasSchema.Store(true)
	return nil
}
