package forward

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/webhooks/internal/parse"
	"example.com/webhooks/internal/webhook"
)

const (
	// maxAnswerBody is the most that is read of an answer. A 2xx counts once this much has come.
	maxAnswerBody = 64 << 10
	// excerptWait is how long the body of a failure may take. The status has already decided the event's fate.
	excerptWait = time.Second
)

// answer is what matters of a response.
type answer struct {
	status int

	// These are set unless the status is 2xx.
	retryAfter time.Duration
	bodyStart  []byte
}

func isSuccess(status int) bool { return status >= 200 && status <= 299 }

// readAnswer reads the body to its end, without which the connection could not be used again.
func readAnswer(response *http.Response) (answer, error) {
	a, body := answer{status: response.StatusCode}, io.LimitReader(response.Body, maxAnswerBody)
	if isSuccess(a.status) {
		_, err := io.Copy(io.Discard, body)
		return a, err
	}
	a.retryAfter = retryAfter(response.Header, time.Now())
	defer time.AfterFunc(excerptWait, func() { _ = response.Body.Close() }).Stop()
	a.bodyStart, _ = io.ReadAll(io.LimitReader(body, excerptFrom)) // the status stands without its body
	_, _ = io.Copy(io.Discard, body)
	return a, nil
}

// failure returns the error that gives the event the fate that the status calls for.
func (a answer) failure(excerpt string) error {
	var err error = &webhook.StatusError{Code: a.status, Excerpt: excerpt}
	switch a.status {
	case 429, 502, 503:
		err = webhook.Unavailable(err)
	case 504, 520, 521, 522, 523, 524: // a gateway, or Cloudflare, got no answer from the server behind it
		err = webhook.Unanswered(err)
	case 408, 409, 425: // the same request may pass later
	case 401, 403, 404, 405, 407, 410, 414: // the endpoint is wrong, not the event, and someone may fix it in time
	case 411, 417, 421, 426, 431: // about the connection or the protocol, not the event
	case 444, 460, 463, 464, 494, 495, 496, 497, 499: // likewise, from nginx and AWS's load balancers
	default:
		if a.status >= 400 && a.status <= 499 {
			return webhook.Permanent(err)
		}
	}
	if a.retryAfter > 0 {
		return webhook.RetryAfter(a.retryAfter, err)
	}
	return err
}

// retryAfter returns the longest wait that the answer asks for, or zero. A proxy may have added its own.
func retryAfter(header http.Header, now time.Time) (longest time.Duration) {
	// A date is on the server's clock. Counting from the earlier of the two clocks is never early.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil && sent.Before(now) {
		now = sent
	}
	isSeparator := func(r rune) bool { return r == ',' || r == ';' || r == '"' }
	for value := range strings.FieldsFuncSeq(strings.Join(header.Values("Retry-After"), ","), isSeparator) {
		longest = max(longest, parseWait(strings.TrimSpace(value), now))
	}
	return min(longest, webhook.MaxRetryAfter)
}

// dateLayouts are HTTP's three, without the weekday that a comma has split off, and those that servers use in error.
var dateLayouts = []string{
	"2 Jan 2006 15:04:05 MST", "2-Jan-06 15:04:05 MST", time.ANSIC,
	"2 Jan 2006 15:04:05 -0700", time.RFC3339, "2006-01-02T15:04:05", time.DateTime,
}

// parseWait reads seconds, a Unix time, a duration or a date. Anything else gives zero.
func parseWait(value string, now time.Time) time.Duration {
	if seconds, _ := strconv.ParseFloat(value, 64); seconds > 0 {
		if fromNow := seconds - float64(now.Unix()); fromNow > -webhook.MaxRetryAfter.Seconds() {
			seconds = fromNow
		}
		return time.Duration(math.Ceil(min(seconds, webhook.MaxRetryAfter.Seconds()) * float64(time.Second)))
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, strings.ToUpper(value)); err == nil {
			return date.Sub(now)
		}
	}
	wait, _ := parse.Duration(value)
	return wait
}
