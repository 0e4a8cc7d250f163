package ingress

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// firstRequestTime is how long a new connection has to send its request before it counts as idle.
	firstRequestTime = 250 * time.Millisecond
	// discardTime is how long a refused sender may go on sending.
	discardTime = 400 * time.Millisecond

	tooManyConnections = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: " + retryAfter +
		"\r\nConnection: close\r\nContent-Length: 21\r\n\r\ntoo many connections\n"
)

// connections keeps the number of open connections within a limit, which net/http does not.
type connections struct {
	limit int
	// refused is told of each request that is turned away before it reaches the handler.
	refused func(v verdict, from string)

	mu   sync.Mutex
	open map[net.Conn]connection
}

type connection struct {
	idleFrom  time.Time // zero during a request
	unhandled bool      // net/http has read a request, and not passed it to the handler
}

// limitedListener answers 503 to the connections that there is no room for.
type limitedListener struct {
	net.Listener
	*connections
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.admit(conn) {
			return conn, err
		}
		go l.turnAway(conn)
	}
}

// admit makes room if it must, by closing the connection that has been idle for longest.
func (c *connections) admit(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) >= c.limit {
		var idlest net.Conn
		earliest := time.Now()
		for other, state := range c.open {
			if !state.idleFrom.IsZero() && state.idleFrom.Before(earliest) {
				idlest, earliest = other, state.idleFrom
			}
		}
		if idlest == nil {
			return false
		}
		delete(c.open, idlest)
		_ = idlest.Close()
	}
	c.open[conn] = connection{idleFrom: time.Now().Add(firstRequestTime)}
	return true
}

func (c *connections) turnAway(conn net.Conn) {
	defer conn.Close()
	v := refuse(overloaded, http.StatusServiceUnavailable, "all of HTTP_MAX_CONNECTIONS are busy")
	c.refused(v, conn.RemoteAddr().String())
	_ = conn.SetDeadline(time.Now().Add(discardTime))
	_, _ = conn.Read(make([]byte, 1)) // clients drop an answer that comes before their request
	_ = conn.SetDeadline(time.Now().Add(discardTime))
	_, _ = io.WriteString(conn, tooManyConnections)
	_, _ = io.Copy(io.Discard, conn) // for the reason that discardBody gives
}

// track is the server's ConnState hook.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateActive:
		c.set(conn, connection{unhandled: true})
	case http.StateIdle:
		c.set(conn, connection{idleFrom: time.Now()})
	case http.StateClosed:
		c.mu.Lock()
		last := c.open[conn]
		delete(c.open, conn)
		c.mu.Unlock()
		if last.unhandled { // net/http does not tell which status it gave
			c.refused(refuse(badRequest, 0, "the headers are malformed, too large or too slow"), conn.RemoteAddr().String())
		}
	default:
	}
}

func (c *connections) set(conn net.Conn, state connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, open := c.open[conn]; open {
		c.open[conn] = state
	}
}

type connKey struct{}

// watch has the server tell c what each connection is doing.
func (c *connections) watch(server *http.Server) {
	server.ConnState = c.track
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _ := r.Context().Value(connKey{}).(net.Conn)
		c.set(conn, connection{})
		next.ServeHTTP(w, r)
	})
}

// stopReading ends every upload. Requests that have been read whole are still answered.
func (c *connections) stopReading() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.open {
		_ = conn.SetReadDeadline(time.Now())
	}
}
