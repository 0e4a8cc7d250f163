package dlq

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/webhook"
)

// deathText puts an entry of x-death in plain words.
func deathText(death delivery.Death) string {
	var text string
	_, tier, inTier := strings.Cut(death.Queue, ".retry.")
	switch reason := webhook.Reason(death.Reason); {
	case reason == Expired && inTier:
		text = "waited in the " + tier + " retry tier until it expired"
	case reason == Expired:
		text = "expired in " + death.Queue
	case reason == Rejected:
		text = "rejected by a consumer of " + death.Queue
	case reason == DeliveryLimit:
		text = "reached the delivery limit of " + death.Queue
	case reason == Overflowed:
		text = "pushed out of " + death.Queue + ", which was full"
	default:
		text = "left " + death.Queue + " (" + death.Reason + ")"
	}
	if death.Count > 1 {
		text += fmt.Sprintf(", %d times", death.Count)
	}
	return text
}

// Step is one line of a dead letter's story.
type Step struct {
	Time   time.Time `json:"time,omitzero"`
	Kind   string    `json:"kind"` // received, waited, failed, parked or replayed
	Text   string    `json:"text"`
	Answer string    `json:"answer,omitempty"`
}

// Timeline tells what has happened to the event, oldest first.
func (l *Letter) Timeline() []Step {
	steps := []Step{{Time: l.ReceivedAt, Kind: "received", Text: "Received"}}
	parked := func(at time.Time, reason webhook.Reason, why string) {
		text := strings.TrimSuffix("Parked as "+string(reason)+": "+why, ": ")
		steps = append(steps, Step{Time: at, Kind: "parked", Text: text})
	}
	for _, failure := range l.History {
		if steps[len(steps)-1].Kind == "parked" {
			steps = append(steps, Step{Kind: "replayed", Text: "Replayed"})
		}
		for _, death := range slices.Backward(failure.Deaths) {
			text := deathText(death)
			steps = append(steps, Step{Time: death.Time, Kind: "waited", Text: strings.ToUpper(text[:1]) + text[1:]})
		}
		why := failure.Error
		if failure.Attempt > 0 {
			text := fmt.Sprintf("Attempt %d failed: %s", failure.Attempt, failure.Error)
			steps, why = append(steps, Step{Time: failure.Time, Kind: "failed", Text: text, Answer: failure.Answer}), ""
		}
		if failure.Parked != "" {
			parked(failure.Time, failure.Parked, why)
		}
	}
	if steps[len(steps)-1].Kind != "parked" {
		parked(l.ParkedAt, l.Reason, l.Error)
	}
	return steps
}

// BodyText returns the body for reading: JSON indented, other text as it is, and anything else as a hex dump.
func (l *Letter) BodyText() string {
	// Indenting deep nesting takes room that grows with its square.
	const maxIndented, maxDepth = 1 << 20, 64
	body := l.Body()
	var indented bytes.Buffer
	document, err := body.JSON()
	if err == nil && len(document) <= maxIndented && nesting(document) <= maxDepth &&
		json.Indent(&indented, document, "", "  ") == nil {
		return indented.String()
	}
	if utf8.Valid(body.Bytes) {
		return string(body.Bytes)
	}
	return hex.Dump(body.Bytes)
}

func nesting(document []byte) (deepest int) {
	depth := 0
	for decoder := json.NewDecoder(bytes.NewReader(document)); ; deepest = max(deepest, depth) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
}

// Age says roughly how long ago a time was, such as 45s, 12m, 5h or 31d.
func Age(t time.Time) string {
	const day = 24 * time.Hour
	switch age := max(time.Since(t), 0); {
	case t.IsZero():
		return "unknown"
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh", age/time.Hour)
	default:
		return fmt.Sprintf("%dd", age/day)
	}
}

// Events counts events in words.
func Events(n int) string {
	if n == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", n)
}
