package tracing

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"

	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/wait"
)

// collector posts spans as OTLP over HTTP. It stands in for otlptracehttp, which links all of gRPC: every build and
// every process would pay for that, traced or not.
type collector struct {
	url     string
	header  http.Header
	gzip    bool
	timeout time.Duration
	client  *http.Client
}

// environment looks up a variable, as [os.Getenv] does.
type environment func(name string) string

func (e environment) otel(name string) string { return strings.TrimSpace(e("OTEL_" + name)) }

// otlp reads an exporter's variable, whose form for traces wins over the one for all signals.
func (e environment) otlp(name string) string {
	return cmp.Or(e.otel("EXPORTER_OTLP_TRACES_"+name), e.otel("EXPORTER_OTLP_"+name))
}

func badVariable(name, rule string) error {
	return settings.Problems{"OTEL_EXPORTER_OTLP_" + name: errors.New(rule)}
}

// newCollector never quotes a value in an error, since an endpoint or a header may hold a token.
func newCollector(env environment) (*collector, error) {
	if protocol := env.otlp("PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "http/protobuf") {
		return nil, badVariable("PROTOCOL", "must be http/protobuf, which collectors serve on port 4318")
	}
	base := strings.TrimSuffix(cmp.Or(env.otel("EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318"), "/")
	c := &collector{
		url:  cmp.Or(env.otel("EXPORTER_OTLP_TRACES_ENDPOINT"), base+"/v1/traces"),
		gzip: strings.EqualFold(env.otlp("COMPRESSION"), "gzip"),
	}
	if u, err := url.Parse(c.url); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, badVariable("ENDPOINT", "must be a URL such as http://collector:4318")
	}
	milliseconds, err := strconv.ParseUint(cmp.Or(env.otlp("TIMEOUT"), "10000"), 10, 31)
	if err != nil || milliseconds == 0 {
		return nil, badVariable("TIMEOUT", "must be a number of milliseconds, above zero")
	}
	c.timeout = time.Duration(milliseconds) * time.Millisecond

	if c.header, err = parseHeaders(env.otlp("HEADERS")); err != nil {
		return nil, err
	}
	c.header.Set("Content-Type", "application/x-protobuf")
	if c.gzip {
		c.header.Set("Content-Encoding", "gzip")
	}

	config, err := tlsConfig(env)
	c.client = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, err
}

func parseHeaders(list string) (http.Header, error) {
	header := http.Header{}
	for pair := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, encoded, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !found || err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, badVariable("HEADERS", "must be a comma list of name=value, with percent-encoded values")
		}
		header.Add(name, value)
	}
	return header, nil
}

func tlsConfig(env environment) (*tls.Config, error) {
	roots, err := settings.CertPool(env.otlp("CERTIFICATE"))
	if err != nil {
		return nil, errors.Join(badVariable("CERTIFICATE", "must name a file of PEM certificates"), err)
	}
	certificates, err := settings.ClientCertificates(env.otlp("CLIENT_CERTIFICATE"), env.otlp("CLIENT_KEY"))
	if err != nil {
		return nil, errors.Join(badVariable("CLIENT_CERTIFICATE", "must name a PEM pair with _CLIENT_KEY"), err)
	}
	return &tls.Config{RootCAs: roots, Certificates: certificates, MinVersion: tls.VersionTLS12}, nil
}

func (*collector) Start(context.Context) error { return nil }

func (c *collector) Stop(context.Context) error {
	c.client.CloseIdleConnections()
	return nil
}

// UploadTraces sends one batch, and tries again until the timeout while the collector is away or busy.
func (c *collector) UploadTraces(ctx context.Context, spans []*otlp.ResourceSpans) error {
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: spans}) // the same bytes as an export request
	if err != nil {
		return err
	}
	if c.gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body)
		_ = w.Close()
		body = packed.Bytes()
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for backoff := new(wait.Backoff); ; {
		if again, err := c.post(ctx, body); !again || backoff.Sleep(ctx) != nil {
			return err
		}
	}
}

func (c *collector) post(ctx context.Context, body []byte) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header = c.header
	answer, err := c.client.Do(request)
	if err != nil {
		return true, errors.Unwrap(err) // which leaves out the URL
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, 64<<10)

	if answer.StatusCode/100 == 2 {
		return false, nil
	}
	switch answer.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		again = true
	}
	return again, fmt.Errorf("the collector answered %d", answer.StatusCode)
}
