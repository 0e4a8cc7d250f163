package handlers

import (
	"context"
	"errors"
	"log/slog"

	"example.com/webhooks/internal/webhook"
)

// exampleInvoice is the part of Stripe's invoice.paid event that the handler reads.
type exampleInvoice struct {
	Data struct {
		Object struct {
			ID         string `json:"id"`
			Customer   string `json:"customer"`
			AmountPaid int64  `json:"amount_paid"`
		} `json:"object"`
	} `json:"data"`
}

// Validate parks a bad event as poison before the handler sees it.
func (i exampleInvoice) Validate() error {
	if i.Data.Object.ID == "" || i.Data.Object.Customer == "" {
		return errors.New("the invoice has no id or no customer")
	}
	return nil
}

func (d Deps) onExampleInvoice(ctx context.Context, e webhook.Event[exampleInvoice]) error {
	invoice := e.Data.Data.Object
	if err := d.Ledger.Credit(ctx, e.Key, invoice.Customer, invoice.AmountPaid); err != nil {
		return err // retried on the route's schedule
	}
	return webhook.Publish(ctx, "example.receipt.requested", map[string]string{"invoice": invoice.ID})
}

// ExampleLedger is a dependency. A real one stores key with the credit, so that a repeat changes nothing. A repeat
// must return nil, since the attempt that made the credit may have died before it published the follow-up.
type ExampleLedger interface {
	Credit(ctx context.Context, key, customer string, cents int64) error
}

// NewExampleLedger is its provider. This one only logs, where yours would open a database.
func NewExampleLedger(log *slog.Logger) ExampleLedger { return exampleLogLedger{log} }

type exampleLogLedger struct{ log *slog.Logger }

func (l exampleLogLedger) Credit(ctx context.Context, key, _ string, _ int64) error {
	l.log.InfoContext(ctx, "credited an invoice", "key", key)
	return nil
}
