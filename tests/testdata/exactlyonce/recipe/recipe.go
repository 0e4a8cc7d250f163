// Package recipe surrounds the exactly-once handler of docs/handlers.md with what it needs to run.
package recipe

import (
	"context"
	"database/sql"
	"os"
	"time"

	"example.com/webhooks/internal/webhook"
)

type Deps struct{ DB *sql.DB }

type invoice struct {
	Data struct {
		Object struct {
			Customer   string `json:"customer"`
			AmountPaid int64  `json:"amount_paid"`
		} `json:"object"`
	} `json:"data"`
}

// Route runs the recipe on the database in the file that JOURNAL names.
func Route() webhook.Route {
	d := Deps{DB: sql.OpenDB(journal(os.Getenv("JOURNAL")))}
	return webhook.On("credit", "invoice.paid", func(ctx context.Context, e webhook.Event[invoice]) error {
		defer stallAfter("publish")
		return d.credit(ctx, e)
	}, webhook.Timeout(10*time.Minute))
}

// stallAfter keeps an attempt at the step that STALL_AFTER names, until the test kills the process.
func stallAfter(step string) {
	if os.Getenv("STALL_AFTER") == step {
		select {}
	}
}

// The test puts the recipe here.
