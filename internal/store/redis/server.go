package redis

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"example.com/webhooks/internal/settings"
)

// timeout bounds a dial, and the wait for a server that has gone silent.
const timeout = 3 * time.Second

// Server says how to reach one server, a cluster, or the Sentinels that know the primary.
type Server struct{ URL, CAFile string }

// Problems returns what is wrong with the URL or the CA file, by variable name. An empty URL is no problem.
func (s Server) Problems() map[string]error {
	_, problems := s.option()
	return problems
}

func (s Server) option() (option rueidis.ClientOption, problems settings.Problems) {
	var err error
	if s.URL != "" {
		if option, err = parseURL(s.URL); err != nil {
			return option, settings.Problems{"STORE_URL": err}
		}
	}
	if s.CAFile != "" {
		if option.TLSConfig == nil {
			return option, settings.Problems{"STORE_CA_FILE": errors.New("needs a postgres:// or rediss:// URL")}
		}
		if option.TLSConfig.RootCAs, err = settings.CertPool(s.CAFile); err != nil {
			return option, settings.Problems{"STORE_CA_FILE": err}
		}
	}
	option.DisableCache = true
	option.DisableRetry = true     // Callers retry, and must hear of a fault meanwhile.
	option.PipelineMultiplex = -1  // One connection to a node makes the largest batches.
	option.AlwaysPipelining = true // Notices a dead connection while idle.
	// Spaces out the writes of concurrent commands, so that each carries many. A lone command does not wait.
	option.MaxFlushDelay = 200 * time.Microsecond
	option.ReadBufferEachConn, option.WriteBufferEachConn = 32<<10, 32<<10
	option.Dialer.Timeout = cmp.Or(option.Dialer.Timeout, timeout)
	option.ConnWriteTimeout = cmp.Or(option.ConnWriteTimeout, timeout)
	option.Sentinel.Dialer, option.Sentinel.TLSConfig = option.Dialer, option.TLSConfig
	option.Sentinel.TopologyRefreshInterval = 5 * time.Second // The announcement of a new primary can be missed.
	return option, nil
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
	return rueidis.ClientOption{}, errors.New("must look like postgres://user:password@host:5432/database, or " +
		"redis://user:password@host:6379/0, or rediss:// for TLS; percent-encode any of / ? # % @ in the password")
}
