package webhook

import (
	"fmt"
	"slices"
	"strings"

	"example.com/webhooks/internal/parse"
)

// Patterns is a list of AMQP topic patterns: words between dots, where * stands for one word and # for any number.
type Patterns []string

// Match reports whether any pattern matches the routing key, as the broker would decide it.
func (p Patterns) Match(key string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		return pattern == "#" || pattern == key || matchWords(words(pattern), words(key))
	})
}

func words(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ".")
}

func matchWords(pattern, key []string) bool {
	// After a mismatch the latest # takes one more word. Earlier ones never need to, so the time is not exponential.
	p, k, hash, taken := 0, 0, -1, 0
	for k < len(key) {
		switch {
		case p < len(pattern) && pattern[p] == "#":
			hash, taken = p, k
			p++
		case p < len(pattern) && (pattern[p] == "*" || pattern[p] == key[k]):
			p++
			k++
		case hash >= 0:
			taken++
			p, k = hash+1, taken
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(word string) bool { return word != "#" })
}

// UnmarshalText reads a comma list.
func (p *Patterns) UnmarshalText(text []byte) error {
	*p = parse.List(string(text))
	return p.check()
}

func (p Patterns) String() string { return strings.Join(p, ",") }

func (p Patterns) check() error {
	for _, pattern := range p {
		if len(pattern) > 255 {
			return fmt.Errorf("a pattern has %d bytes, and AMQP allows 255", len(pattern))
		}
		for _, word := range words(pattern) {
			if len(word) > 1 && strings.ContainsAny(word, "*#") {
				return fmt.Errorf("in %q, * and # must be whole words between dots, as in %q", pattern, "stripe.invoice.*")
			}
		}
	}
	return nil
}
