// Package handlers is added to internal/handlers for the tests of Postgres handlers.
package handlers

import (
	"context"
	"os"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"example.com/webhooks/internal/store/postgres"
	"example.com/webhooks/internal/webhook"
)

// Routes has a single and a batch handler. Each writes a row for an event, and publishes a receipt.
func Routes(Deps) []webhook.Route {
	type event = webhook.Event[struct{ ID string }]
	credit := func(ctx context.Context, tx pgx.Tx, e event) error {
		// A test stops handlers here by holding the lock.
		_, err := tx.Exec(ctx, "INSERT INTO credits SELECT $1 FROM pg_advisory_xact_lock_shared(1)", e.Data.ID)
		if err != nil {
			return err
		}
		return webhook.Publish(e.Context(ctx), "receipt", e.Data)
	}
	creditAll := func(ctx context.Context, tx pgx.Tx, events []event) error {
		for _, e := range events {
			if err := credit(ctx, tx, e); err != nil {
				return err
			}
		}
		return nil
	}
	stall := webhook.Use(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if os.Getenv("STALL_AFTER_COMMIT") != "" {
				defer time.Sleep(time.Hour)
			}
			return next(msg)
		}
	})
	return []webhook.Route{
		postgres.On("single", "invoice.paid", credit, webhook.Retry(), stall),
		postgres.OnBatch("batch", "invoice.paid", creditAll, webhook.Retry(), stall),
	}
}
