package forward

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/standardwebhooks"
)

// Settings describe one endpoint.
type Settings struct {
	URL     string              `env:"URL" secret:"true" doc:"Where to POST each event. A user and password in it become basic auth."`
	Secrets settings.SecretList `env:"SECRETS" secret:"true" doc:"Standard Webhooks signing secrets (whsec_...), as a comma list."`
	Headers string              `env:"HEADERS" secret:"true" doc:"Extra request headers, Name:value, one to a line."`
}

// Problems returns what is wrong with the settings, by the last part of each variable's name. It quotes no value.
func (s Settings) Problems() map[string]error {
	_, problems := s.parse()
	return problems
}

// config is [Settings], parsed.
type config struct {
	url     *url.URL
	target  string // the path and query as written, which url.URL would re-encode
	secrets []string
	keys    []*standardwebhooks.Key
	headers []header
}

type header struct{ name, value string }

func (s Settings) parse() (c config, problems map[string]error) {
	problems = map[string]error{}
	var err error
	if c.url, c.target, err = parseURL(trim(s.URL)); err != nil {
		problems["URL"] = err
	}
	if c.headers, err = parseHeaders(s.Headers); err != nil {
		problems["HEADERS"] = err
	}
	c.secrets = s.Secrets
	for i, secret := range c.secrets {
		key, err := standardwebhooks.ParseKey(secret)
		if err != nil {
			problems["SECRETS"] = fmt.Errorf("is wrong in entry %d: %w", i+1, err)
		}
		c.keys = append(c.keys, key)
	}
	return c, problems
}

func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) }

func parseURL(text string) (u *url.URL, target string, err error) {
	u, err = url.Parse(text)
	switch {
	case text == "":
		return nil, "", errors.New("is required, such as https://example.com/events")
	case strings.Contains(text, "#"):
		return nil, "", errors.New("has a #, after which nothing would be sent: write it as %23")
	case err != nil: // err quotes the URL
		return nil, "", errors.New("is not a valid URL: percent-encode any special character in its password or path")
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, "", errors.New("must start with http:// or https:// and a host")
	}
	if port, err := strconv.ParseUint(portOf(u), 10, 16); err != nil || port == 0 {
		return nil, "", errors.New("must have a port from 1 to 65535")
	}
	if u.Host, err = httpguts.PunycodeHostPort(u.Host); err != nil {
		return nil, "", errors.New("has a host name that is not valid")
	}

	_, rest, _ := strings.Cut(text, "://")
	if start := strings.IndexAny(rest, "/?"); start >= 0 {
		rest = strings.TrimPrefix(rest[start:], "/")
	} else {
		rest = ""
	}
	return u, "/" + percentEncode(rest, func(r rune) bool { return r > ' ' && r <= '~' }), nil
}

func addressOf(u *url.URL) string { return net.JoinHostPort(u.Hostname(), portOf(u)) }

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// reservedHeaders frame the request or describe the event, so a fixed value would break it.
var reservedHeaders = []string{
	"connection", "content-encoding", "content-length", "expect", "trailer", "transfer-encoding", "upgrade",
	"idempotency-key", "webhook-attempt", "webhook-event", "webhook-id", "webhook-signature", "webhook-timestamp",
}

func parseHeaders(text string) (headers []header, err error) {
	for i, line := range strings.Split(text, "\n") {
		if line = trim(line); line == "" {
			continue
		}
		name, value, found := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch lower := strings.ToLower(name); {
		case !found || !httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf("must be Name:value, one to a line, and line %d is not", i+1)
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("has a control character in line %d", i+1)
		case slices.Contains(reservedHeaders, lower):
			return nil, fmt.Errorf("sets %s in line %d, which only the forwarder may set", lower, i+1)
		}
		headers = append(headers, header{name, value})
	}
	return headers, nil
}
