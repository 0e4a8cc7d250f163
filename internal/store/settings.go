package store

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/rueidis"

	"example.com/webhooks/internal/settings"
)

// Settings choose the store and say how long it remembers.
type Settings struct {
	URL       string        `env:"STORE_URL" secret:"true" doc:"A redis:// or rediss:// URL of Redis 7 or Valkey, which several replicas need; empty for the embedded store."`
	CAFile    string        `env:"STORE_CA_FILE" doc:"PEM file of the private CA that signed the certificate of a rediss:// server."`
	DataDir   string        `env:"DATA_DIR" envDefault:"./data" doc:"Directory of the embedded store; it must outlast the process."`
	Retention time.Duration `env:"STORE_RETENTION" envDefault:"168h" doc:"How long an id that succeeded is remembered."`
	Lease     time.Duration `env:"STORE_LEASE" envDefault:"10s" doc:"How long a claim in Redis outlives a replica that died holding it."`
}

// minDuration keeps a lease longer than the round trip that renews it.
const minDuration = 100 * time.Millisecond

// Embedded reports whether records are kept in DataDir, which only one process can use.
func (s Settings) Embedded() bool { return s.URL == "" }

// Problems returns what is wrong with the settings, by variable name.
func (s Settings) Problems() map[string]error {
	problems := map[string]error{}
	for name, d := range map[string]time.Duration{"STORE_RETENTION": s.Retention, "STORE_LEASE": s.Lease} {
		if d < minDuration {
			problems[name] = fmt.Errorf("must be at least %s, not %s", minDuration, d)
		}
	}
	if s.Embedded() && s.DataDir == "" {
		problems["DATA_DIR"] = errors.New("must name a directory, unless STORE_URL is set")
	}

	var option rueidis.ClientOption
	var err error
	if !s.Embedded() {
		if option, err = parseURL(s.URL); err != nil {
			problems["STORE_URL"] = err
			return problems
		}
	}
	if err := trustCA(&option, s.CAFile); err != nil {
		problems["STORE_CA_FILE"] = err
	}
	return problems
}

// Open opens the store that the settings choose. It does not wait for Redis: methods fail until Redis answers.
func Open(s Settings, namespace string, log *slog.Logger) (Store, error) {
	if err := settings.Check(s); err != nil {
		return nil, err
	}
	if s.Embedded() {
		return openEmbedded(vfs.Default, s, namespace, log)
	}
	return openRedis(s, namespace, log)
}

// NewMemory returns the embedded store on a file system in memory, for tests. Close it when done.
func NewMemory() Store {
	inMemory := Settings{DataDir: "data", Retention: 24 * time.Hour}
	s, err := openEmbedded(vfs.NewMem(), inMemory, "", slog.New(slog.DiscardHandler))
	if err != nil {
		panic(err) // An empty file system in memory has no way to fail.
	}
	return s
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
