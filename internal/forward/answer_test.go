package forward

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/webhook"
)

func TestStatusDecidesTheFate(t *testing.T) {
	t.Parallel()
	server := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		assert.NotEqual(t, "/elsewhere", r.URL.Path, "a redirect was followed")
		status, _ := strconv.Atoi(string(must(io.ReadAll(r.Body))))
		w.Header().Set("Location", "/elsewhere")
		w.Header().Set("Retry-After", "3")
		w.WriteHeader(status)
	})
	e := open(t, Settings{URL: server.URL})
	for want, statuses := range map[string][]int{
		"done":        {200, 201, 202, 204, 299},
		"poison":      {400, 402, 406, 413, 415, 422, 451},
		"unavailable": {429, 502, 503},
		"unanswered":  {504, 520, 521, 522, 523, 524},
		"retry": {
			301, 302, 304, 307, 308, 401, 403, 404, 405, 407, 408, 409, 410, 411, 414, 417, 421, 425, 426, 431,
			444, 460, 463, 464, 494, 495, 496, 497, 499, 500, 501, 505, 599, 999,
		},
	} {
		for _, status := range statuses {
			err := e.Post(within(t, patience), status)
			assert.Equal(t, want, fate(err), status)
			if want != "done" {
				assert.Equal(t, status, statusOf(t, err).Code)
				assert.Equal(t, want != "poison", webhook.RetryDelay(err) == 3*time.Second, status)
			}
		}
	}
}

var (
	noon        = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	retryAfters = map[string]time.Duration{
		"3": 3 * time.Second, " 0120 ": 2 * time.Minute, "86401": 24 * time.Hour, "99999999999999999999999": 24 * time.Hour,
		"Wed, 02 Jan 2030 12:01:00 GMT": time.Minute, "Wednesday, 02-Jan-30 13:00:00 GMT": time.Hour,
		"Wed Jan  2 12:00:05 2030": 5 * time.Second, "Fri, 31 Dec 9999 23:59:59 GMT": 24 * time.Hour,
		"Wed, 02 Jan 2030 11:59:00 GMT": 0, "": 0, "0": 0, "-1": 0, "soon": 0, "99999999999999x": 0, "NaN": 0,

		"5.0": 5 * time.Second, "0.25": 250 * time.Millisecond, "+5": 5 * time.Second, "1e2": 100 * time.Second,
		"1e999": 24 * time.Hour, `"5"`: 5 * time.Second, "5, 30": 30 * time.Second, "5;jitter=1": 5 * time.Second,
		"90s": 90 * time.Second, "2 minutes": 2 * time.Minute,
		"1893585660": time.Minute, "1893585540": 0, "1000000000": 24 * time.Hour,
		"Wed, 2 Jan 2030 12:01:00 UTC": time.Minute, "wed, 02 jan 2030 12:01:00 gmt": time.Minute,
		"Wed, 02 Jan 2030 07:01:00 -0500": time.Minute, "2030-01-02T12:01:00.000Z": time.Minute,
		"2030-01-02 12:01:00": time.Minute, "5, Wed, 02 Jan 2030 12:01:00 GMT": time.Minute,
	}
)

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	for value, want := range retryAfters {
		assert.Equal(t, want, retryAfter(http.Header{"Retry-After": {value}}, noon), value)
	}
	assert.Equal(t, time.Minute, retryAfter(http.Header{"Retry-After": {"1", "60"}}, noon))
	slowClock := http.Header{"Date": {"Wed, 02 Jan 2030 11:00:00 GMT"}, "Retry-After": {"Wed, 02 Jan 2030 11:01:00 GMT"}}
	assert.Equal(t, time.Minute, retryAfter(slowClock, noon))
}

func FuzzRetryAfter(f *testing.F) {
	for value := range retryAfters {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		wait := retryAfter(http.Header{"Retry-After": {value}}, noon)
		require.GreaterOrEqual(t, wait, time.Duration(0))
		require.LessOrEqual(t, wait, webhook.MaxRetryAfter)
		if seconds, err := strconv.ParseUint(value, 10, 16); err == nil {
			require.Equal(t, time.Duration(seconds)*time.Second, wait)
		}
	})
}

func TestExcerpt(t *testing.T) {
	t.Parallel()
	secrets := settings.Masker{MinSecret: 4, MinPart: 4}.With("abcdef", "efghij")
	for text, want := range map[string]string{
		" no\r\n\tsuch \x1b[2J\xff\u202euser\n": "no such [2J user",
		"x" + strings.Repeat("é", 200):          "x" + strings.Repeat("é", 99),
		"overlap abcdefghij, twice abcdef":      "overlap ***, twice ***",
		strings.Repeat("x", 196) + "abcdef":     strings.Repeat("x", 196) + "***",
		"cut at abcde":                          "cut at ***",
	} {
		assert.Equal(t, want, excerpt(text, secrets))
	}
}

func TestEchoedSecretsAreMasked(t *testing.T) {
	t.Parallel()
	server := serve(t, nil, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		signatures := r.Header.Get("Webhook-Signature")
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, strings.Join([]string{
			r.RequestURI, r.URL.Path[len("/hooks/"):], r.URL.Query().Get("key"), user, password,
			r.Header.Get("Authorization"), strings.Fields(r.Header.Get("X-Token"))[1], secret[len("whsec_"):],
			signatures, strings.ReplaceAll(signatures, "/", `\/`),
		}, "|"))
	})
	e := open(t, Settings{
		URL:     strings.Replace(server.URL, "://", "://someone:pass%2Fword@", 1) + "/hooks/T0KEN-in-path?key=in%2Bquery",
		Secrets: []string{secret, oldSecret},
		Headers: "X-Token: Bearer in-header",
	})
	err := ping(t, e)
	assert.Equal(t, "***|***|***|***|***|Basic ***|***|***|v1,*** v1,***|v1,*** v1,***", statusOf(t, err).Excerpt)
	assert.EqualError(t, err, "downstream answered 403")
}

func TestHugeBinaryFailureGivesShortText(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("\xff\x00é\x1b", 2_000_000)
	e, _ := openRaw(t, always("HTTP/1.1 500 No\r\nContent-Length: 10000000\r\n\r\n"+body))
	err := ping(t, e)
	assert.Equal(t, "retry", fate(err))
	text := statusOf(t, err).Excerpt
	assert.True(t, utf8.ValidString(text) && text != "" && len(text) <= 200, text)
}
