package main

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/webhooks/internal/ops/dlq"
	"example.com/webhooks/internal/webhook"
)

func (r *dlqRun) addFilterFlags() {
	f := &r.filter
	r.flag("id", "only the event with this `id`; may be repeated", func(text string) error { return r.addIDs(text) })
	r.flag("reason", "only these `reasons`, such as poison,exhausted", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			reason, err := dlq.ParseReason(name)
			if err != nil {
				return err
			}
			f.Reasons = append(f.Reasons, reason)
		}
		return nil
	})
	r.flag("type", "only types that match these `patterns`, such as invoice.paid or 'stripe.#'", func(text string) error {
		var patterns webhook.Patterns
		if err := patterns.UnmarshalText([]byte(text)); err != nil || len(patterns) == 0 {
			return cmp.Or(err, errors.New("it has no pattern"))
		}
		f.Types = append(f.Types, patterns...)
		return nil
	})
	r.flag("error", "only events whose last error or answer contains this `text`", setTo(&f.Error))
	r.flag("where", "only with this `field`: body:json.path=VALUE or header:NAME=VALUE", func(text string) error {
		condition, err := dlq.ParseCondition(text)
		f.Where = append(f.Where, condition)
		return err
	})
	r.flag("since", "only events parked since this `time`, such as 2h or 2026-03-01", func(text string) (err error) {
		f.Since, err = dlq.ParseTime(text, time.Now())
		return err
	})
	r.flag("until", "only events parked before this `time`, such as 30d", func(text string) (err error) {
		f.Until, err = dlq.ParseTime(text, time.Now())
		return err
	})
	r.flag("limit", "only the first `n`", func(text string) (err error) {
		if f.Limit, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || f.Limit < 1 {
			return errors.New("it must be a number from 1")
		}
		return nil
	})
}

func (r *dlqRun) addIDs(ids ...string) error {
	for _, id := range ids {
		if strings.TrimSpace(id) == "" {
			return usagef("an id is empty")
		}
		r.filter.IDs = append(r.filter.IDs, id, strings.TrimSpace(id)) // as pasted, or as it really is
	}
	r.filter.IDs = slices.Compact(r.filter.IDs)
	return nil
}
