package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/webhooks/internal/settings"
)

// Server says how to reach the database.
type Server struct {
	URL, CAFile string
	Declare     bool // whether to create and migrate the schema, or only check it
}

var scheme = regexp.MustCompile(`(?i)^\s*postgres(ql)?://`)

// IsURL reports whether a STORE_URL names a Postgres.
func IsURL(raw string) bool { return scheme.MatchString(raw) }

// Problems returns what is wrong with the URL or the CA file, by variable name.
func (s Server) Problems() map[string]error {
	_, problems := s.config()
	return problems
}

var errURL = errors.New("must look like postgres://user:password@host:5432/database?sslmode=verify-full; " +
	"percent-encode any of / ? # % @ in the password")

func (s Server) config() (*pgxpool.Config, settings.Problems) {
	rest := strings.TrimSpace(scheme.ReplaceAllString(s.URL, ""))
	// Part of a password with an unencoded / ? # or @ would be taken for the host or the database, which errors quote.
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "/?#@") {
		return nil, settings.Problems{"STORE_URL": errURL}
	}
	if s.CAFile != "" {
		var err error
		if rest, err = withCA(rest, s.CAFile); err != nil {
			return nil, settings.Problems{"STORE_CA_FILE": err}
		}
	}
	config, err := pgxpool.ParseConfig("postgres://" + rest)
	if err != nil {
		return nil, settings.Problems{"STORE_URL": errURL} // The parser's own error may quote the password.
	}

	// No call waits for a connection: the routes' CONCURRENCY bounds those of handlers, and the store batches its own.
	config.MaxConns = math.MaxInt16
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, timeout/2) // for each host, so that a silent one leaves time
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "webhooks")
	if conn.ValidateConnect == nil {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // finds the primary among several hosts
	}
	if !strings.Contains(rest, "default_query_exec_mode=") {
		avoidPreparingThroughPoolers(config)
	}
	return config, nil
}

// withCA adds the file to the URL. Unless that says how, the server's certificate and name are both verified.
func withCA(address, file string) (string, error) {
	if _, err := settings.CertPool(file); err != nil {
		return "", err
	}
	address, query, _ := strings.Cut(address, "?")
	options, _ := url.ParseQuery(query) // pgx reports a bad one
	mode := cmp.Or(options.Get("sslmode"), "verify-full")
	if !slices.Contains([]string{"require", "verify-ca", "verify-full"}, mode) {
		return "", fmt.Errorf("would not be used with sslmode=%s in STORE_URL", mode)
	}
	added := "sslmode=" + mode + "&sslrootcert=" + strings.ReplaceAll(url.QueryEscape(file), "+", "%20")
	return address + "?" + strings.TrimPrefix(query+"&"+added, "&"), nil
}

// avoidPreparingThroughPoolers keeps named statements, which save the server much work, for direct connections. Through
// PgBouncer the next transaction may be on a backend that lacks them. A pooler makes up the process id it reports.
func avoidPreparingThroughPoolers(config *pgxpool.Config) {
	const unfit = "prepares through a pooler"
	var pooled atomic.Bool
	config.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
		if pooled.Load() {
			conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		}
		return nil
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var pid uint32
		err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&pid)
		prepares := conn.Config().DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
		if err == nil && prepares && pid != conn.PgConn().PID() {
			pooled.Store(true)
			conn.PgConn().CustomData()[unfit] = true
		}
		return err
	}
	config.PrepareConn = func(_ context.Context, conn *pgx.Conn) (bool, error) {
		return conn.PgConn().CustomData()[unfit] == nil, nil // The pool then makes another.
	}
}
