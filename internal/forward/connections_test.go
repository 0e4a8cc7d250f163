package forward

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTLSResumesItsSession(t *testing.T) {
	t.Parallel()
	server, calls := record(t, withCertificate(trusted))
	e := open(t, Settings{URL: server.URL})
	require.NoError(t, ping(t, e))
	assert.False(t, (<-calls).TLS.DidResume)

	server.CloseClientConnections()
	require.NoError(t, e.Post(within(t, patience), make([]byte, 1<<20)))
	call := <-calls
	assert.True(t, call.TLS.DidResume)
	assert.Len(t, call.body, 1<<20)
}

func TestHTTP2WhereTLSOffersIt(t *testing.T) {
	t.Parallel()
	server, calls := record(t, withHTTP2())
	e := open(t, Settings{URL: server.URL + "/{a}?b", Secrets: []string{secret}})
	for range 2 { // before and after the pool is replaced
		require.NoError(t, ping(t, e))
		call := <-calls
		assert.Equal(t, "HTTP/2.0 /{a}?b", call.Proto+" "+call.RequestURI)
		assert.Regexp(t, `^v1,\S+$`, call.Header.Get("Webhook-Signature"))
		e.connections.replace(e.connections.current.Load())
	}

	server = serve(t, withHTTP2(), func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	assert.Equal(t, "unanswered", fate(ping(t, open(t, Settings{URL: server.URL}))))
}

func TestBusyConnectionsAreRenewed(t *testing.T) {
	t.Parallel()
	for _, config := range []*tls.Config{nil, withHTTP2()} {
		from, finish := make(chan string, 1), make(chan struct{})
		server := serve(t, config, func(_ http.ResponseWriter, r *http.Request) {
			if from <- r.RemoteAddr; string(must(io.ReadAll(r.Body))) == `"slow"` {
				<-finish
			}
		})
		e := open(t, Settings{URL: server.URL})
		require.NoError(t, ping(t, e))
		first := <-from
		slow := make(chan error)
		go func() { slow <- e.Post(within(t, patience), "slow") }()
		require.Equal(t, first, <-from)

		pool := e.connections.current.Load()
		require.WithinDuration(t, time.Now(), pool.expires, 5*time.Minute)
		pool.expires = time.Now()
		require.NoError(t, ping(t, e))
		second := <-from
		assert.NotEqual(t, first, second)

		close(finish)
		require.NoError(t, <-slow, "a call under way is not disturbed")
		require.NoError(t, ping(t, e))
		assert.Equal(t, second, <-from)
	}
}

func TestNoCallFailsWhileEitherSideRenewsConnections(t *testing.T) {
	t.Parallel()
	for _, config := range []*tls.Config{nil, withHTTP2()} {
		var served atomic.Int32
		server := serve(t, config, func(w http.ResponseWriter, _ *http.Request) {
			if served.Add(1)%150 == 0 {
				w.Header().Set("Connection", "close") // in HTTP/2, a GOAWAY
			}
		})
		e := open(t, Settings{URL: server.URL})
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for i := range 50 {
					if caller == 0 && i%10 == 0 {
						e.connections.replace(e.connections.current.Load())
					}
					assert.NoError(t, ping(t, e))
				}
			})
		}
		callers.Wait()
		assert.EqualValues(t, 16*50, served.Load())
	}
}

func TestFailedConnectIsUnavailable(t *testing.T) {
	t.Parallel()
	address := func(config *tls.Config) string { return serve(t, config, http.NotFound).Listener.Addr().String() }
	mutual := withCertificate(trusted)
	mutual.ClientAuth = tls.RequireAnyClientCert
	silent, _ := serveRaw(t, peer.stall)
	// The local port of a connection stays taken, and nothing listens on it.
	holder := must(net.Dial("tcp", silent))
	defer holder.Close()

	for cause, host := range map[string]string{
		"connection refused":        holder.LocalAddr().String(),
		"no such host":              "not..a.name", // refused before any lookup
		"unknown authority":         address(withCertificate(newCertificate())),
		"not look like a TLS":       address(nil),
		"certificate required":      address(mutual),
		"context deadline exceeded": silent,
	} {
		timeout := patience
		if host == silent {
			timeout = brief
		}
		e := open(t, Settings{URL: "https://t0ken:t0ken@" + host + "/t0ken?t0ken"})
		e.connections = newConnections(nil) // whatever this machine's variables say
		err := e.Post(within(t, timeout), 1)
		require.ErrorContains(t, err, cause)
		assert.Equal(t, "unavailable", fate(err), cause)
		assert.NotContains(t, err.Error(), "t0ken")
	}
}

func TestCancelledConnectSaysNothingOfTheEndpoint(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	address, _ := serveRaw(t, func(p peer) { cancel(); p.stall() })
	err := open(t, Settings{URL: "https://" + address}).Post(ctx, 1)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "retry", fate(err))
}

func useProxy(t *testing.T, proxy, except string) {
	t.Helper()
	for name, value := range map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": except} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
}

func TestProxy(t *testing.T) {
	downstream, calls := record(t, withCertificate(trusted))
	asked := make(chan string, 1)
	relay := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwYXNz" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if asked <- r.Method + " " + r.RequestURI; r.Method != http.MethodConnect {
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		server := must(net.Dial("tcp", downstream.Listener.Addr().String()))
		defer server.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}

	for _, config := range []*tls.Config{nil, withCertificate(trusted), withHTTP2()} {
		proxy := serve(t, config, relay).URL
		useProxy(t, strings.Replace(proxy, "://", "://user:pass@", 1), "")

		require.NoError(t, ping(t, open(t, Settings{URL: "http://downstream.test/a?b"})))
		assert.Equal(t, "POST http://downstream.test/a?b", <-asked)

		require.NoError(t, ping(t, open(t, Settings{URL: "https://downstream.test/a?b"})))
		assert.Equal(t, "CONNECT downstream.test:443", <-asked)
		call := <-calls
		assert.Equal(t, "/a?b", call.RequestURI)
		assert.NotContains(t, call.Header, "Proxy-Authorization")

		useProxy(t, proxy, "")
		err := ping(t, open(t, Settings{URL: "https://downstream.test"}))
		require.ErrorContains(t, err, "CONNECT was answered 407")
		assert.Equal(t, "unavailable", fate(err))
	}
}

func TestProxyVariables(t *testing.T) {
	useProxy(t, "ftp://user:private@127.0.0.1:1", ".exempt.test")
	assert.Nil(t, must(proxyFor(must(url.Parse("https://a.exempt.test")))))

	_, err := New(Settings{URL: "https://downstream.test"})
	require.ErrorContains(t, err, "HTTPS_PROXY")
	assert.NotContains(t, err.Error(), "private")
}
