package redis

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"example.com/webhooks/internal/settings"
)

// Config says where the server is and how long it remembers.
type Config struct {
	URL, CAFile      string
	Namespace        string
	Retention, Lease time.Duration
}

// Problems returns what is wrong with the URL or the CA file, by variable name.
func (c Config) Problems() map[string]error {
	var option rueidis.ClientOption
	var err error
	if c.URL != "" {
		if option, err = parseURL(c.URL); err != nil {
			return map[string]error{"STORE_URL": err}
		}
	}
	if err := trustCA(&option, c.CAFile); err != nil {
		return map[string]error{"STORE_CA_FILE": err}
	}
	return nil
}

// parseURL drops the parsers' own errors, which quote the password.
func parseURL(raw string) (rueidis.ClientOption, error) {
	raw = strings.TrimSpace(raw)
	// An unencoded ? or # in a password ends the host early, and the password's start would be dialled as a port.
	if u, err := url.Parse(raw); err == nil && u.Opaque == "" && !strings.Contains(u.RawQuery+u.Fragment, "@") {
		if option, err := rueidis.ParseURL(raw); err == nil {
			return option, nil
		}
	}
	return rueidis.ClientOption{}, errors.New("must look like redis://user:password@host:6379/0, or rediss:// " +
		"for TLS; percent-encode any of / ? # % @ in the password")
}

func trustCA(option *rueidis.ClientOption, file string) (err error) {
	if file == "" {
		return nil
	}
	if option.TLSConfig == nil {
		return errors.New("needs a STORE_URL that starts with rediss://")
	}
	option.TLSConfig.RootCAs, err = settings.CertPool(file)
	return err
}
