package app

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/term"

	"example.com/webhooks/internal/settings"
)

// LogFormat is json, text, or auto: text on a terminal and JSON elsewhere.
type LogFormat string

// UnmarshalText reads a format's name.
func (f *LogFormat) UnmarshalText(text []byte) error {
	*f = LogFormat(strings.ToLower(string(text)))
	if *f != "auto" && *f != "json" && *f != "text" {
		return fmt.Errorf("is %q, and must be auto, json or text", text)
	}
	return nil
}

// NewLogger returns the process's logger, which writes to standard error and masks every configured secret.
func NewLogger(s Settings) *slog.Logger {
	if s.LogFormat == "auto" && term.IsTerminal(int(os.Stderr.Fd())) {
		s.LogFormat = "text"
	}
	log := newLogger(os.Stderr, s)
	slog.SetDefault(log) // for libraries, whose lines would otherwise be neither masked nor in the same format
	return log
}

// strayAnswer is how net/http logs bytes that follow an answer's end. It then quotes them, and they may echo an event.
const strayAnswer = "Unsolicited response received on idle HTTP channel"

func newLogger(w io.Writer, s Settings) *slog.Logger {
	options := &slog.HandlerOptions{
		Level: s.LogLevel,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			switch attr.Value.Kind() { //nolint:exhaustive // no other kind holds text
			case slog.KindString:
				if strings.HasPrefix(attr.Value.String(), strayAnswer) {
					attr.Value = slog.StringValue("a downstream sent bytes after the end of its answer")
				}
				attr.Value = slog.StringValue(settings.Scrub(attr.Value.String()))
			case slog.KindDuration:
				attr.Value = slog.StringValue(attr.Value.String()) // JSON would have bare nanoseconds
			case slog.KindAny:
				// An error, a URL or a list keeps its own form unless it has something to hide.
				text := attr.Value.String()
				if masked := settings.Scrub(text); masked != text {
					attr.Value = slog.StringValue(masked)
				}
			}
			return attr
		},
	}
	if s.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}
