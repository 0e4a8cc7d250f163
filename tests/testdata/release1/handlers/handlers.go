// Package handlers is written as the first release's docs/handlers.md teaches, with every name that the page shows.
package handlers

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/google/wire"

	"example.com/webhooks/internal/forward"
	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/webhook"
)

type Deps struct {
	Log *slog.Logger
	CRM CRM
}

var Set = wire.NewSet(wire.Struct(new(Deps), "*"), NewCRM)

type CRM struct{ *forward.Endpoint }

func NewCRM() (CRM, func(), error) {
	s, err := settings.Load[forward.Settings]("CRM_")
	if err != nil {
		return CRM{}, nil, err
	}
	endpoint, err := forward.New(s)
	return CRM{endpoint}, endpoint.Close, err
}

type dbSettings struct {
	URL   string `env:"URL,required" secret:"true"`
	Conns int    `env:"CONNS" envDefault:"16"`
}

func loadDBSettings() (dbSettings, error) { return settings.Load[dbSettings]("DB_") }

func Routes(d Deps) []webhook.Route {
	return []webhook.Route{
		webhook.On("invoice_paid", "stripe.invoice.paid", d.onInvoicePaid, webhook.Timeout(5*time.Second)),
		webhook.On("crm", "stripe.customer.*, stripe.account.#", d.tellCRM),
		webhook.On("failing", "job.run", d.onJob,
			webhook.Retry(time.Second, time.Minute), webhook.Concurrency(4), webhook.Limit(100, time.Second),
			webhook.IDFrom("body:job"), webhook.OrderBy("header:X-Account"), webhook.Use(middleware.Timeout(time.Minute))),
		webhook.Raw("audit", "job.#", d.onAudit),
	}
}

type invoice struct {
	Data struct {
		Object struct {
			Customer   string `json:"customer"`
			AmountPaid int64  `json:"amount_paid"`
		} `json:"object"`
	} `json:"data"`
}

func (i invoice) Validate() error {
	if i.Data.Object.Customer == "" {
		return errors.New("the invoice has no customer")
	}
	return nil
}

func (d Deps) onInvoicePaid(ctx context.Context, e webhook.Event[invoice]) error {
	d.Log.InfoContext(ctx, "invoice paid", "id", e.ID, "attempt", e.Attempt, "received", e.ReceivedAt.UTC())
	return webhook.Publish(ctx, "mail.receipt", map[string]string{"customer": e.Data.Data.Object.Customer, "key": e.Key})
}

func (d Deps) tellCRM(ctx context.Context, e webhook.Event[invoice]) error {
	return d.CRM.Post(ctx, e.Data.Data.Object)
}

type job struct {
	Fail string `json:"fail"`
}

var errJob = errors.New("the job failed")

func (d Deps) onJob(_ context.Context, e webhook.Event[job]) error {
	switch e.Data.Fail {
	case "plain":
		return errJob
	case "permanent":
		return webhook.Permanent(errJob)
	case "later":
		return webhook.RetryAfter(time.Hour, errJob)
	case "unavailable":
		return webhook.Unavailable(errJob)
	case "panic":
		panic(errJob)
	}
	return nil
}

func (d Deps) onAudit(msg *message.Message) error {
	e := webhook.EventOf(msg)
	seen := []string{e.ID, e.Source, e.Type, e.Header.Get("x-account"), string(e.Data)}
	return webhook.Publish(msg.Context(), "audit.seen", seen)
}
