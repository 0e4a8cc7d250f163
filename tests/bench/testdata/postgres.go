// Package handlers is added to internal/handlers for the benchmark of Postgres handlers.
package handlers

import (
	"context"
	"os"

	"github.com/jackc/pgx/v5"

	"example.com/webhooks/internal/store/postgres"
	"example.com/webhooks/internal/webhook"
)

type benchInvoice struct {
	Key   int64 `json:"key"`
	Lines []struct {
		Amount int64 `json:"amount"`
	} `json:"lines"`
}

func (i benchInvoice) total() (total int64) {
	for _, line := range i.Lines {
		total += line.Amount
	}
	return total
}

// Routes has the one handler that HANDLER names. Both write what the baseline does.
func Routes(Deps) []webhook.Route {
	if os.Getenv("HANDLER") == "postgres.OnBatch" {
		return []webhook.Route{postgres.OnBatch("r", "#", benchPayMany)}
	}
	return []webhook.Route{postgres.On("r", "#", benchPayOne)}
}

func benchPayOne(ctx context.Context, tx pgx.Tx, e webhook.Event[benchInvoice]) error {
	_, err := tx.Exec(ctx, "INSERT INTO payments (event, account, total) VALUES ($1, $2, $3)",
		e.ID, e.Data.Key, e.Data.total())
	return err
}

func benchPayMany(ctx context.Context, tx pgx.Tx, events []webhook.Event[benchInvoice]) error {
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"payments"}, []string{"event", "account", "total"},
		pgx.CopyFromSlice(len(events), func(i int) ([]any, error) {
			return []any{events[i].ID, events[i].Data.Key, events[i].Data.total()}, nil
		}))
	return err
}
