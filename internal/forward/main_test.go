package forward

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/webhooks/internal/webhook"
)

const (
	secret    = "whsec_Zmlyc3Qgc2lnbmluZyBzZWNyZXQgZm9yIHRlc3Rz"
	oldSecret = "whsec_b2xkZXIgc2lnbmluZyBzZWNyZXQgZm9yIHRlc3Q="
	eventKey  = "billing:stripe:evt_1"
	emptyOK   = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

	patience = 20 * time.Second // for what must happen
	brief    = 300 * time.Millisecond
)

// trusted is in SSL_CERT_FILE, which a process reads only once.
var trusted = newCertificate()

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "forward"))
	file := filepath.Join(dir, "ca.pem")
	block := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: trusted.Certificate[0]})
	must(0, os.WriteFile(file, block, 0o600))
	must(0, os.Setenv("SSL_CERT_FILE", file))
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		must(0, os.RemoveAll(dir))
		os.Exit(code)
	}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCertificate() tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	must(0, err)
	self := &x509.Certificate{
		DNSNames: []string{"downstream.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, self, self, public, private))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func open(t testing.TB, settings Settings) *Endpoint {
	t.Helper()
	e, err := New(settings)
	require.NoError(t, err)
	t.Cleanup(e.Close)
	return e
}

// within returns the context of an attempt that has this long.
func within(t testing.TB, timeout time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return webhook.WithAttempt(ctx, &webhook.Attempt{
		Key: eventKey, RoutingKey: "stripe.invoice.paid", Number: 2, ContentType: "application/json",
	})
}

func event(t testing.TB, body string) (*message.Message, *webhook.Attempt) {
	t.Helper()
	ctx := within(t, patience)
	return message.NewMessageWithContext(ctx, "", []byte(body)), webhook.AttemptOf(ctx)
}

func ping(t testing.TB, e *Endpoint) error {
	t.Helper()
	return e.Post(within(t, patience), "ping")
}

// serve starts a server, with TLS if config is not nil.
func serve(t testing.TB, config *tls.Config, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = config; config != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

func withCertificate(certificate tls.Certificate) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{certificate}}
}

func withHTTP2() *tls.Config {
	config := withCertificate(trusted)
	config.NextProtos = []string{"h2", "http/1.1"}
	return config
}

type received struct {
	*http.Request
	body []byte
}

// record starts a server that answers 200, and returns what it receives.
func record(t testing.TB, config *tls.Config) (*httptest.Server, chan received) {
	t.Helper()
	calls := make(chan received, 16)
	return serve(t, config, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- received{r, body}
	}), calls
}

// peer is the server's end of a connection, for answers that net/http would not give.
type peer struct {
	net.Conn
	reader *bufio.Reader
	number int32 // from 1
}

// request reads one whole request, or returns nil.
func (p peer) request() *http.Request {
	r, err := http.ReadRequest(p.reader)
	if err != nil {
		return nil
	}
	_, _ = io.Copy(io.Discard, r.Body)
	return r
}

func (p peer) say(text string) bool {
	_, err := io.WriteString(p, text)
	return err == nil
}

// stall returns once the client has hung up.
func (p peer) stall() { _, _ = io.Copy(io.Discard, p.reader) }

// serveRaw runs script on each connection, and returns the server's host:port and its count of connections.
func serveRaw(t testing.TB, script func(peer)) (address string, accepted *atomic.Int32) {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	accepted = new(atomic.Int32)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			p := peer{socket, bufio.NewReader(socket), accepted.Add(1)}
			running.Go(func() {
				defer socket.Close()
				_ = socket.SetDeadline(time.Now().Add(2 * patience))
				script(p)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String(), accepted
}

func openRaw(t testing.TB, script func(peer)) (*Endpoint, *atomic.Int32) {
	t.Helper()
	address, accepted := serveRaw(t, script)
	return open(t, Settings{URL: "http://" + address}), accepted
}

func always(answer string) func(peer) {
	return func(p peer) {
		for p.request() != nil {
			p.say(answer)
		}
	}
}

// fate names what the middleware makes of an error.
func fate(err error) string {
	switch {
	case err == nil:
		return "done"
	case webhook.IsPermanent(err):
		return "poison"
	case webhook.IsUnavailable(err):
		return "unavailable"
	case webhook.IsUnanswered(err):
		return "unanswered"
	}
	return "retry"
}

func statusOf(t testing.TB, err error) *webhook.StatusError {
	t.Helper()
	var status *webhook.StatusError
	require.ErrorAs(t, err, &status)
	return status
}
