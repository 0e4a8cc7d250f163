package dlq

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/zeebo/xxh3"

	"example.com/webhooks/internal/clip"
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
	Answer string `json:"answer,omitempty"` // the downstream's to the first, if all are alike
	Key    string `json:"-"`                // for [Filter.Group], when grouped by cause
}

// Stats groups dead letters by cause, or by a field. The zero value is ready.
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
		value = clip.Text(l.Field(s.By), maxValue)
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
		if g.Error = generalizeError(g.Error); g.Error != generalizeError(l.Error) {
			g.Error = Other
		}
	}
	if g.Answer != "" && g.Answer != l.Answer && generalizeAnswer(g.Answer) != generalizeAnswer(l.Answer) {
		g.Answer = ""
	}
	if g.Oldest.IsZero() || !l.ParkedAt.IsZero() && l.ParkedAt.Before(g.Oldest) {
		g.Oldest = l.ParkedAt
	}
	if l.ParkedAt.After(g.Newest) {
		g.Newest = l.ParkedAt
	}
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

// causeKey is the same for letters that failed in the same way, whatever their type.
func causeKey(l *Letter) string {
	cause := string(l.Reason) + "\x00" + generalizeError(l.Error) + "\x00" + generalizeAnswer(l.Answer)
	return strconv.FormatUint(xxh3.HashString(cause), 36)
}

// generalizeError makes "no customer cus_9Zk2" and "no customer cus_41Ab" one text, but keeps an HTTP status.
func generalizeError(text string) string {
	return generalize(text, func(word string) bool {
		status, err := strconv.Atoi(word)
		return isIDOrNumber(word) && (err != nil || http.StatusText(status) == "")
	})
}

// generalizeAnswer keeps only the start, since ids of different lengths move the place where a long answer was cut.
func generalizeAnswer(text string) string {
	const kept = 300
	general := generalize(text, isIDOrNumber)
	return general[:min(len(general), kept)]
}

// generalize replaces each word that varies with *, and a run of them, such as a time or an amount, with a single one.
func generalize(text string, varies func(word string) bool) string {
	var general []byte
	for text += " "; text != " "; { // the space ends the last word
		end := strings.IndexFunc(text, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
		})
		word := text[:max(end, 1)]
		text = text[len(word):]
		switch n := len(general); {
		case end == 0 || !varies(word):
			general = append(general, word...)
		case n >= 2 && general[n-2] == '*' && strings.IndexByte(".,:", general[n-1]) >= 0:
			general = general[:n-1]
		default:
			general = append(general, '*')
		}
	}
	return string(general)
}

// randomLetters finds an id such as cus_NffrFeUfNVHibQ, which has no digit.
var randomLetters = regexp.MustCompile(`^[a-z]+_([a-z]*[A-Z]){3}[A-Za-z]*$`)

func isIDOrNumber(word string) bool {
	return strings.ContainsAny(word, "0123456789") || strings.Contains(word, "_") && randomLetters.MatchString(word)
}
