package middleware

import (
	"context"
	"errors"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// Observer is told of each fate, once it has been carried out.
type Observer func(*delivery.Delivery)

// Observe tells the observer what became of each delivery.
func Observe(observer Observer) message.HandlerMiddleware {
	return New(func(msg *message.Message, d *delivery.Delivery, next Next) error {
		err := next(msg)
		observer(d)
		return err
	})
}

// Log writes one line for each fate, with the event's id. The two that come in bulk and need no attention, success at
// the first attempt and a return to the broker, are at the debug level.
func Log(log *slog.Logger) Observer {
	return func(d *delivery.Delivery) {
		fate, level := d.Fate, slog.LevelDebug
		switch {
		case fate.Outcome == webhook.Parked:
			level = slog.LevelError
		case fate.Outcome == webhook.Retried:
			level = slog.LevelWarn
		case fate.Outcome == webhook.Duplicate, fate.Outcome == webhook.Done && len(d.History) > 0:
			level = slog.LevelInfo
		}
		if !log.Enabled(context.Background(), level) {
			return
		}

		const maxText = 300
		attrs := append(make([]slog.Attr, 0, 8),
			slog.String("route", d.Route), slog.String("id", webhook.Clip(d.ID, maxText)),
			slog.String("event", webhook.Clip(d.RoutingKey, maxText)), slog.Int("attempt", d.Attempt))
		if fate.Reason != "" {
			attrs = append(attrs, slog.String("reason", string(fate.Reason)))
		}
		if fate.Wait > 0 {
			attrs = append(attrs, slog.String("wait", fate.Wait.String()))
		}
		if fate.Err != nil {
			attrs = append(attrs, slog.String("error", fate.Error))
		}
		if crash, ok := errors.AsType[*PanicError](fate.Err); ok {
			attrs = append(attrs, slog.String("stack", crash.Stack))
		}
		log.LogAttrs(context.Background(), level, string(fate.Outcome), attrs...)
	}
}
