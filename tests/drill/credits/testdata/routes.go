// Package handlers is added to internal/handlers for the drill of credits.
package handlers

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/webhooks/internal/store/postgres"
	"example.com/webhooks/internal/webhook"
)

// No table has a unique key for a credit, so nothing but the worker keeps these handlers from writing twice.
const (
	drillAdd     = "UPDATE accounts SET balance = balance + $2, credits = credits + 1 WHERE id = $1 RETURNING balance"
	drillReceipt = "INSERT INTO receipts (credit, balance) VALUES ($1, $2)"
)

// drillWorkTime passes between a handler's writes and its commit, so that a kill finds some handlers there.
const drillWorkTime = 5 * time.Millisecond

type drillCredit struct{ Account, Amount int64 }

type drillMail struct {
	Credit  string
	Balance int64 // after the credit
}

// Routes has a route for credits and one for their receipts, of the kind that HANDLERS names.
func Routes(Deps) []webhook.Route {
	receipt := postgres.On("receipt", "mail.receipt", drillReceiptOne)
	return map[string][]webhook.Route{
		"single": {postgres.On("credit", "bank.credit", drillCreditOne), receipt},
		"mutant": {postgres.On("credit", "bank.credit", drillCreditOutside), receipt},
		"batch": {
			postgres.OnBatch("credit", "bank.credit", drillCreditMany, webhook.BatchSize(50)),
			postgres.OnBatch("receipt", "mail.receipt", drillReceiptMany, webhook.BatchSize(50)),
		},
	}[os.Getenv("HANDLERS")]
}

func drillCreditOne(ctx context.Context, tx pgx.Tx, e webhook.Event[drillCredit]) error {
	defer time.Sleep(drillWorkTime)
	return drillMailBalance(ctx, e, tx.QueryRow(ctx, drillAdd, e.Data.Account, e.Data.Amount))
}

var drillOwnPool = sync.OnceValues(func() (*pgxpool.Pool, error) {
	return pgxpool.New(context.Background(), os.Getenv("WEBHOOKS_STORE_URL"))
})

// drillCreditOutside makes the mistake that the drill must catch: it writes on a connection of its own.
func drillCreditOutside(ctx context.Context, _ pgx.Tx, e webhook.Event[drillCredit]) error {
	pool, err := drillOwnPool()
	if err != nil {
		return err
	}
	defer time.Sleep(10 * drillWorkTime) // so that no kill can miss, even on a busy machine
	return drillMailBalance(ctx, e, pool.QueryRow(ctx, drillAdd, e.Data.Account, e.Data.Amount))
}

func drillCreditMany(ctx context.Context, tx pgx.Tx, events []webhook.Event[drillCredit]) error {
	// Batches that lock their accounts in one order cannot deadlock.
	events = slices.SortedFunc(slices.Values(events), func(a, b webhook.Event[drillCredit]) int {
		return cmp.Compare(a.Data.Account, b.Data.Account)
	})
	var updates pgx.Batch
	for _, e := range events {
		updates.Queue(drillAdd, e.Data.Account, e.Data.Amount).QueryRow(func(balance pgx.Row) error {
			return drillMailBalance(e.Context(ctx), e, balance)
		})
	}
	defer time.Sleep(drillWorkTime)
	return tx.SendBatch(ctx, &updates).Close()
}

func drillMailBalance(ctx context.Context, e webhook.Event[drillCredit], balance pgx.Row) error {
	mail := drillMail{Credit: e.ID}
	if err := balance.Scan(&mail.Balance); err != nil {
		return err
	}
	return webhook.Publish(ctx, "mail.receipt", mail)
}

func drillReceiptOne(ctx context.Context, tx pgx.Tx, e webhook.Event[drillMail]) error {
	defer time.Sleep(drillWorkTime)
	_, err := tx.Exec(ctx, drillReceipt, e.Data.Credit, e.Data.Balance)
	return err
}

func drillReceiptMany(ctx context.Context, tx pgx.Tx, events []webhook.Event[drillMail]) error {
	defer time.Sleep(drillWorkTime)
	var inserts pgx.Batch
	for _, e := range events {
		inserts.Queue(drillReceipt, e.Data.Credit, e.Data.Balance)
	}
	return tx.SendBatch(ctx, &inserts).Close()
}
