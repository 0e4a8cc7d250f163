package dlq

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/zeebo/xxh3"

	"example.com/webhooks/internal/webhook"
)

// maxGroups bounds the memory of a grouping in which nearly every event differs.
const maxGroups = 20_000

// Other stands for whatever differs within a group.
const Other = "(various)"

// Group is dead letters that have something in common.
type Group struct {
	Count  int            `json:"count"`
	Route  string         `json:"route"`
	Value  string         `json:"value,omitempty"` // of the field that they were grouped by
	Reason webhook.Reason `json:"reason"`
	Type   string         `json:"type"`
	Error  string         `json:"error"`
	Oldest time.Time      `json:"oldest,omitzero"`
	Newest time.Time      `json:"newest,omitzero"`

	ID     string `json:"id"`               // of the first, as an example
	Answer string `json:"answer,omitempty"` // the downstream's to the first
	Key    string `json:"-"`                // for [Filter.Group], when grouped by cause
}

// Stats groups dead letters by reason, type and error, or by a field. The zero value is ready.
type Stats struct {
	By    webhook.Field
	Total int

	groups map[[2]string]*Group
}

// Add counts one more. It has the form that [Client.Each] takes.
func (s *Stats) Add(l *Letter) error {
	const maxValue = 200
	var key, value string
	if s.By == "" {
		key = causeKey(l)
	} else {
		value = webhook.Clip(l.Field(s.By), maxValue)
		key = value
	}
	if s.groups == nil {
		s.groups = map[[2]string]*Group{}
	}
	if len(s.groups) >= maxGroups && s.groups[[2]string{l.Route, key}] == nil {
		key, value = Other, Other
	}
	g := s.groups[[2]string{l.Route, key}]
	if g == nil {
		g = &Group{
			Route: l.Route, Key: key, Value: value,
			Reason: l.Reason, Type: l.Type, Error: l.Error, ID: l.ID, Answer: l.Answer,
		}
		s.groups[[2]string{l.Route, key}] = g
	}
	s.Total++
	g.add(l)
	return nil
}

func (g *Group) add(l *Letter) {
	g.Count++
	if g.Reason != l.Reason {
		g.Reason = Other
	}
	if g.Type != l.Type {
		g.Type = Other
	}
	if g.Error != l.Error {
		if g.Error = generalize(g.Error); g.Error != generalize(l.Error) {
			g.Error = Other
		}
	}
	if g.Oldest = earlier(g.Oldest, l.ParkedAt); l.ParkedAt.After(g.Newest) {
		g.Newest = l.ParkedAt
	}
}

// earlier returns the earlier of two times, of which a zero one is unknown.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Groups returns the groups, the largest first.
func (s *Stats) Groups() []Group {
	groups := make([]Group, 0, len(s.groups))
	for _, g := range s.groups {
		groups = append(groups, *g)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Route, b.Route), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Key, b.Key))
	})
	return groups
}

func causeKey(l *Letter) string {
	return strconv.FormatUint(xxh3.HashString(string(l.Reason)+"\x00"+l.Type+"\x00"+generalize(l.Error)), 36)
}

// generalize replaces what looks like an id, a port or an amount with *, so that "no customer cus_9Zk2" and "no
// customer cus_41Ab" are one cause. An HTTP status is too short to be taken for one.
func generalize(text string) string {
	const shortestID = 4
	var general strings.Builder
	for text != "" {
		end := strings.IndexFunc(text, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
		})
		if end < 0 {
			end = len(text)
		}
		word := text[:max(end, 1)]
		if text = text[len(word):]; len(word) >= shortestID && strings.ContainsAny(word, "0123456789") {
			word = "*"
		}
		general.WriteString(word)
	}
	return general.String()
}
