package webhook

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"example.com/webhooks/internal/parse"
)

// Rate is a number of calls a second. Zero is no limit.
type Rate float64

// PerSecond returns the rate as a plain number.
func (r Rate) PerSecond() float64 { return float64(r) }

// UnmarshalText reads a count and a period, such as 100/s, 600/min or 5/10s, or "none".
func (r *Rate) UnmarshalText(text []byte) error {
	compact := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if compact == "none" {
		*r = 0
		return nil
	}
	number, unit, _ := strings.Cut(strings.Replace(compact, "per", "/", 1), "/")
	if strings.IndexAny(unit, ".0123456789") != 0 {
		unit = "1" + unit
	}
	count, countErr := strconv.ParseFloat(number, 64)
	period, periodErr := parse.Duration(unit)
	rate := count / period.Seconds()
	if countErr != nil || periodErr != nil || !(rate > 0) || math.IsInf(rate, 0) {
		return fmt.Errorf("%q is not a rate such as 100/s, 600/min or 5/10s", text)
	}
	*r = Rate(rate)
	return nil
}

func (r Rate) String() string {
	if r == 0 {
		return "none"
	}
	return strconv.FormatFloat(float64(r), 'f', -1, 64) + "/s"
}
