package webhook_test

import (
	"encoding"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/webhook"
)

const refused = "(refused)"

// fuzzParser checks the examples, and that whatever is accepted prints as text that reads the same.
func fuzzParser[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](f *testing.F, examples map[string]string) {
	f.Helper()
	read := func(text string) string {
		var value T
		if P(&value).UnmarshalText([]byte(text)) != nil {
			return refused
		}
		return fmt.Sprint(value)
	}
	for text, want := range examples {
		assert.Equal(f, want, read(text), "%q", text)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if printed := read(text); printed != refused {
			require.Equal(t, printed, read(printed))
		}
	})
}

func FuzzPatterns(f *testing.F) {
	fuzzParser[webhook.Patterns](f, map[string]string{
		" stripe.invoice.* ,, github.#\r\n": "stripe.invoice.*,github.#",
		"stripe.invoice*":                   refused,
		"a.* b.*":                           refused,
		"##":                                refused,
		fmt.Sprintf("%0256d", 0):            refused,
	})
}

func FuzzSchedule(f *testing.F) {
	fuzzParser[webhook.Schedule](f, map[string]string{
		" 10S, 60s ,1m30s,1.5s,720h,\r\n": "10s,1m,90s,1500ms,720h",
		"None":                            "none",
		"none,1s":                         refused,
		" , ":                             refused, // would quietly turn retries off
		"10":                              refused,
		"1d, 1 week,5 Min":                "24h,168h,5m",
		"10s\r\n1m":                       "10s,1m",
		"10s 1m":                          refused,
		"0s":                              refused,
		"-1s":                             refused,
		"1500us":                          refused,
		"721h":                            refused,
	})
}

func FuzzRate(f *testing.F) {
	fuzzParser[webhook.Rate](f, map[string]string{
		"100/s": "100/s", "\t600 / M\r\n": "10/s", "5/10s": "0.5/s", "5/.5s": "10/s", "NONE": "none",
		"600/min": "10/s", "3600 per hour": "1/s", "5 / 10 seconds": "0.5/s", "86400/day": "1/s", "1/month": refused,
		"100": refused, "0/s": refused, "-1/s": refused, "1/0s": refused, "inf/s": refused, "nan/s": refused, "/s": refused,
	})
}

func FuzzField(f *testing.F) {
	fuzzParser[webhook.Field](f, map[string]string{
		"\tHeader : X-Id\r\n": "header:X-Id", "BODY:data.Object.id": "body:data.Object.id", "": "",
		"id": refused, "body:": refused, "query:id": refused, "body:$.id": refused,
	})
}
