// Package parse reads durations and lists as people write them, for variables and flags alike.
package parse

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// List splits at commas and line breaks, and drops empty entries and the space around the others.
func List(text string) []string { return ListBy(text, ",") }

// ListBy is [List] with another separator than the comma.
func ListBy(text, separator string) (entries []string) {
	for entry := range strings.SplitSeq(strings.ReplaceAll(text, separator, "\n"), "\n") {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

const day = 24 * time.Hour

var (
	units = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
	term = regexp.MustCompile(`^([\d.]+)\s*(\pL+)\s*`)
)

// Duration reads what [time.ParseDuration] does, and also 7d, 2 weeks or 1 h 30 min, in any letter case. Larger units
// must come first, so that a list without its commas, such as "10s 1m", is not added up.
func Duration(text string) (time.Duration, error) {
	invalid := fmt.Errorf("%q is not a duration such as 500ms, 30s, 5m, 48h or 7d", text)
	rest, negative := strings.CutPrefix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "+"), "-")
	switch rest {
	case "":
		return 0, invalid
	case "0":
		return 0, nil
	}
	var total time.Duration
	for previous := time.Duration(math.MaxInt64); rest != ""; {
		match := term.FindStringSubmatch(rest)
		if match == nil {
			return 0, invalid
		}
		unit, known := units[match[2]]
		if !known && len(match[2]) > len("ms") {
			unit, known = units[strings.TrimSuffix(match[2], "s")]
		}
		count, err := strconv.ParseFloat(match[1], 64)
		length := math.Round(count * float64(unit))
		if err != nil || !known || unit >= previous || float64(total)+length >= math.MaxInt64 {
			return 0, invalid
		}
		total, previous, rest = total+time.Duration(length), unit, rest[len(match[0]):]
	}
	if negative {
		return -total, nil
	}
	return total, nil
}
