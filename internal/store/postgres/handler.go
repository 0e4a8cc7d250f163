package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"example.com/webhooks/internal/store"
	"example.com/webhooks/internal/webhook"
)

const (
	defaultConcurrency      = 16 // each attempt holds a connection
	defaultBatchConcurrency = 1  // batches that update the same rows would deadlock
)

// On is [webhook.On] for a handler that writes to the store's database. If fn returns nil, its writes in tx, the events
// that it has published and the record of the event's id are committed together. Otherwise none of them is.
//
// A database that is away, and a deadlock, cost the event nothing: it waits, and fn runs again.
func On[T any](
	name, pattern string, fn func(context.Context, pgx.Tx, webhook.Event[T]) error, opts ...webhook.Option,
) webhook.Route {
	return webhook.On(name, pattern, func(ctx context.Context, e webhook.Event[T]) error {
		return transact(ctx, []*store.Record{store.RecordOf(ctx)}, func(tx pgx.Tx) error { return fn(ctx, tx, e) })
	}, transactional(defaultConcurrency, opts)...)
}

// OnBatch is [On] with one transaction for the events of a [webhook.OnBatch]. Any error rolls all of it back. After
// [webhook.BatchErrors] the events that have an error are charged, and the others run again.
func OnBatch[T any](
	name, pattern string, fn func(context.Context, pgx.Tx, []webhook.Event[T]) error, opts ...webhook.Option,
) webhook.Route {
	return webhook.OnBatch(name, pattern, func(ctx context.Context, events []webhook.Event[T]) error {
		records := make([]*store.Record, len(events))
		for i, e := range events {
			records[i] = store.RecordOf(e.Context(ctx))
		}
		return transact(ctx, records, func(tx pgx.Tx) error { return undone(ctx, fn(ctx, tx, events), len(events)) })
	}, transactional(defaultBatchConcurrency, opts)...)
}

func transactional(concurrency int, opts []webhook.Option) []webhook.Option {
	return append([]webhook.Option{func(r *webhook.Route) { r.Transactional, r.Concurrency = true, concurrency }}, opts...)
}

// undone turns a batch handler's answer for each event into what is true after the rollback.
func undone(ctx context.Context, err error, events int) error {
	each, named := errors.AsType[webhook.BatchErrors](err)
	switch {
	case !named || len(each) != events:
		return err
	case errors.Join(each...) == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err() // The events that were left when the time ran out are not those that took it.
	}
	each = slices.Clone(each)
	for i, err := range each {
		// After one statement has failed, Postgres refuses those of the following events.
		if err == nil || events > 1 && codeOf(err) == pgerrcode.InFailedSQLTransaction {
			each[i] = webhook.ErrRunAgain
		}
	}
	return each
}
