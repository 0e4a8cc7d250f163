package dlq

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/webhooks/internal/parse"
	"example.com/webhooks/internal/webhook"
)

// Filter picks dead letters. One must pass every field that is set; the zero value picks all.
type Filter struct {
	IDs     []string         // any of these; see [Letter.HasID]
	Reasons []webhook.Reason // any of these
	Types   webhook.Patterns // match the routing key, with or without its source
	Error   string           // part of the error or of the downstream's answer, in any letter case
	Where   []Condition      // all of these
	Since   time.Time        // parked then or later
	Until   time.Time        // parked before then
	Group   string           // a [Group]'s key
	Limit   int              // only the first so many

	// Expect picks nothing. Like a field in Where, one that no dead letter has is an [ErrNoSuchField].
	Expect []webhook.Field
}

// Condition asks that a field has a value.
type Condition struct {
	Field webhook.Field
	Value string
}

// Match reports whether the letter passes, the limit aside. One whose time is unknown passes no filter on time.
func (f Filter) Match(l *Letter) bool {
	_, withoutSource, _ := strings.Cut(l.Type, ".")
	switch {
	case len(f.IDs) > 0 && !slices.ContainsFunc(f.IDs, l.HasID),
		len(f.Reasons) > 0 && !slices.Contains(f.Reasons, l.Reason),
		len(f.Types) > 0 && !f.Types.Match(l.Type) && (withoutSource == "" || !f.Types.Match(withoutSource)),
		!f.Since.IsZero() && l.ParkedAt.Before(f.Since),
		!f.Until.IsZero() && (l.ParkedAt.IsZero() || !l.ParkedAt.Before(f.Until)),
		f.Group != "" && f.Group != causeKey(l),
		f.Error != "" && !mentions(f.Error, l.Error, l.Answer, generalizeError(l.Error), generalizeAnswer(l.Answer)):
		return false
	}
	return !slices.ContainsFunc(f.Where, func(c Condition) bool { return l.Field(c.Field) != c.Value })
}

func mentions(part string, texts ...string) bool {
	return strings.Contains(strings.ToLower(strings.Join(texts, "\n")), strings.ToLower(part))
}

// String describes the filter for the audit log.
func (f Filter) String() string {
	var parts []string
	add := func(set bool, name string, value any) {
		if set {
			parts = append(parts, fmt.Sprintf("%s=%v", name, value))
		}
	}
	add(len(f.IDs) > 0, "id", f.IDs)
	add(len(f.Reasons) > 0, "reason", f.Reasons)
	add(len(f.Types) > 0, "type", f.Types)
	add(f.Error != "", "error", f.Error)
	for _, c := range f.Where {
		add(true, string(c.Field), c.Value)
	}
	add(!f.Since.IsZero(), "since", f.Since.UTC().Format(time.RFC3339))
	add(!f.Until.IsZero(), "until", f.Until.UTC().Format(time.RFC3339))
	add(f.Group != "", "group", f.Group)
	add(f.Limit > 0, "limit", f.Limit)
	if len(parts) == 0 {
		return "all"
	}
	return strings.Join(parts, " ")
}

// ParseCondition reads body:json.path=VALUE or header:NAME=VALUE.
func ParseCondition(text string) (c Condition, err error) {
	field, value, _ := strings.Cut(text, "=")
	// An empty value would pick every event that lacks the field, and is most often a shell variable left unset.
	if c.Value = strings.TrimSpace(value); c.Value == "" || strings.TrimSpace(field) == "" {
		return c, fmt.Errorf("%q is neither body:json.path=VALUE nor header:NAME=VALUE", text)
	}
	err = c.Field.UnmarshalText([]byte(field))
	return c, err
}

// ParseReason reads the name of a reason.
func ParseReason(text string) (webhook.Reason, error) {
	reason := webhook.Reason(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text))))
	if !slices.Contains(Reasons(), reason) {
		return "", fmt.Errorf("%q is not one of %v", text, Reasons())
	}
	return reason, nil
}

// ParseTime reads an age such as 90m, 12h, 30d or 2w, a date, or a date and time. Without a zone, it is UTC.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if age, err := parse.Duration(text); err == nil && age >= 0 && strings.TrimSpace(text) != "0" {
		return now.Add(-age), nil
	}
	stamp := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, stamp); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not an age such as 90m, 12h or 30d, or a time such as 2026-03-01 or "+
		"2026-03-01T14:30:00Z", text)
}
