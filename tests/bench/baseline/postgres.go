package main

import (
	"context"
	"encoding/json"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type invoice struct {
	Key   int64 `json:"key"`
	Lines []struct {
		Amount int64 `json:"amount"`
	} `json:"lines"`
}

// inserter is the usual way to write exactly once: a transaction for each event, which also writes its id in a table.
func inserter(ctx context.Context) func(*message.Message) bool {
	config := must(pgxpool.ParseConfig(*database))
	config.MaxConns = int32(*connections)
	pool := must(pgxpool.NewWithConfig(ctx, config))

	return func(msg *message.Message) bool {
		var paid invoice
		if json.Unmarshal(msg.Payload, &paid) != nil {
			return false
		}
		var total int64
		for _, line := range paid.Lines {
			total += line.Amount
		}
		return nil == pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			key, err := tx.Exec(ctx, "INSERT INTO seen (id) VALUES ($1) ON CONFLICT DO NOTHING", msg.UUID)
			if err != nil || key.RowsAffected() == 0 {
				return err
			}
			_, err = tx.Exec(ctx, "INSERT INTO payments (event, account, total) VALUES ($1, $2, $3)", msg.UUID, paid.Key, total)
			return err
		})
	}
}
