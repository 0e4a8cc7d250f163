// Package ingress is the HTTP endpoint that providers call. It verifies each request, publishes its events, and
// answers 2xx only once the broker has confirmed them.
package ingress

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"example.com/webhooks/internal/settings"
)

const (
	// maxHeaders bounds a request's headers, and so keeps those that are queued well inside an AMQP frame.
	maxHeaders = 16 << 10
	// idleTimeout outlasts a load balancer's, which would otherwise send a request down a closing connection.
	idleTimeout  = 2 * time.Minute
	writeTimeout = 10 * time.Second
	// lastCall is how long an upload may go on once a shutdown has begun.
	lastCall = 2 * time.Second
)

// Server serves POST /hooks/<source>.
type Server struct {
	// BrokerReady tells a broker that is busy with a large body from one that is down. Set it before Serve.
	BrokerReady func() bool

	settings  Settings
	sources   map[string]*source
	publisher message.Publisher
	memory    *memory
	metrics   *metrics
	log       *slog.Logger

	http        *fasthttp.Server
	connections sync.Map // of net.Conn
	stopped     context.Context
	stop        context.CancelFunc
}

// New returns a server for the sources. The publisher must return nil only for a message that the broker has
// confirmed, must give up when the message's context ends, and must not keep the payload after a success.
func New(
	shared Settings, sources []SourceSettings, publisher message.Publisher, reg prometheus.Registerer, log *slog.Logger,
) (*Server, error) {
	if err := settings.Check(shared); err != nil {
		return nil, fmt.Errorf("ingress: %w", err)
	}
	s := &Server{
		BrokerReady: func() bool { return true },

		settings:  shared,
		sources:   map[string]*source{},
		publisher: publisher,
		memory:    newMemory(int(shared.BodyMemory)),
		metrics:   newMetrics(reg),
		log:       log,
	}
	for _, sourceSettings := range sources {
		src, err := newSource(sourceSettings)
		if err != nil {
			return nil, err
		}
		s.sources[src.Name] = src
		s.metrics.add(src)
	}
	s.stopped, s.stop = context.WithCancel(context.Background())
	s.http = &fasthttp.Server{
		Handler:       s.handle,
		ExpectHandler: s.expect,
		ConnState:     s.track,
		Logger:        quietLogger{log},

		// fasthttp reads no more than this ahead, and leaves the rest of the body to upload.read and its limits.
		MaxRequestBodySize:           1,
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,

		Concurrency:           shared.MaxConnections,
		ReadBufferSize:        maxHeaders,
		ReadTimeout:           shared.ReadTimeout,
		WriteTimeout:          writeTimeout,
		IdleTimeout:           idleTimeout,
		CloseOnShutdown:       true,
		NoDefaultServerHeader: true,
		SecureErrorLogMessage: true,
	}
	return s, nil
}

// Serve answers requests until [Server.Shutdown], and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	// fasthttp overlooks a shutdown that comes before it has the listener.
	defer context.AfterFunc(s.stopped, func() { _ = listener.Close() })()
	return s.http.Serve(listener)
}

// Shutdown takes no more requests, and waits until those under way are answered or ctx ends. Close the publisher after
// it, not before.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.stop()
	defer time.AfterFunc(lastCall, s.stopReading).Stop()
	err := s.http.ShutdownWithContext(ctx)
	s.stopReading()
	return err
}

func (s *Server) stopReading() {
	for key := range s.connections.Range {
		if conn, ok := key.(net.Conn); ok {
			_ = conn.SetReadDeadline(time.Now())
		}
	}
}

func (s *Server) track(conn net.Conn, state fasthttp.ConnState) {
	if state == fasthttp.StateNew {
		s.connections.Store(conn, nil)
	}
	if state == fasthttp.StateClosed {
		s.connections.Delete(conn)
	}
}

// expect spares a sender that asks first from uploading a body that would be refused.
func (s *Server) expect(ctx *fasthttp.RequestCtx) int {
	src := s.sourceOf(ctx)
	if src == nil || ctx.Request.Header.ContentLength() <= int(s.settings.MaxBody) {
		return http.StatusContinue
	}
	s.answer(ctx, src, s.tooLarge(), time.Now())
	return http.StatusRequestEntityTooLarge
}

func (s *Server) sourceOf(ctx *fasthttp.RequestCtx) *source {
	name, ok := strings.CutPrefix(string(ctx.Path()), "/hooks/")
	if !ok {
		return nil
	}
	return s.sources[strings.ToLower(strings.TrimSuffix(name, "/"))]
}

// quietLogger drops the arguments of fasthttp's messages, which can quote a request's headers and query.
type quietLogger struct{ log *slog.Logger }

func (l quietLogger) Printf(format string, _ ...any) {
	switch {
	case strings.Contains(format, "Concurrency"):
		l.log.Warn("ingress is refusing connections: HTTP_MAX_CONNECTIONS are open")
	case strings.Contains(format, "accepting"):
		l.log.Warn("ingress could not accept a connection")
	default:
		l.log.Debug("ingress dropped a connection that was broken, or was not HTTP")
	}
}
