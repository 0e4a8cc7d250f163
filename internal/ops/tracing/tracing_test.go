package tracing

import (
	"compress/gzip"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"

	"example.com/webhooks/internal/delivery"
	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/webhook"
)

// env takes NAME=value words, with ~ for EXPORTER_OTLP_ and no OTEL_.
func env(words string) environment {
	values := map[string]string{}
	for word := range strings.FieldsSeq(strings.ReplaceAll(words, "~", "EXPORTER_OTLP_")) {
		name, value, _ := strings.Cut(word, "=")
		values["OTEL_"+name] = value
	}
	return func(name string) string { return values[name] }
}

func TestOnlyAnEndpointOrAnExporterTurnsItOn(t *testing.T) {
	for words, want := range map[string]bool{
		"": false, "SERVICE_NAME=x": false, "~METRICS_ENDPOINT=http://c": false,
		"~ENDPOINT=http://c": true, "~TRACES_ENDPOINT=http://c": true, "TRACES_EXPORTER=OTLP": true,
		"~ENDPOINT=http://c SDK_DISABLED=True": false, "~ENDPOINT=http://c TRACES_EXPORTER=none": false,
	} {
		on, err := wanted(env(words))
		require.NoError(t, err)
		assert.Equal(t, want, on, words)
	}
	_, err := wanted(env("TRACES_EXPORTER=zipkin"))
	assert.ErrorContains(t, err, "must be otlp or none")
}

func TestOffAddsNothing(t *testing.T) {
	var off *Tracer
	inner := &queue{}
	assert.Nil(t, off.Middleware())
	assert.Same(t, inner, off.Publisher(inner))
}

func TestABadVariableIsNamedAndNotQuoted(t *testing.T) {
	for _, word := range []string{
		"~PROTOCOL=grpc", "~ENDPOINT=s3cret:4318", "~TIMEOUT=10s", "~HEADERS=s3cret", "~HEADERS=a=s3cret%0A",
		"~CERTIFICATE=tracing.go", "~CLIENT_CERTIFICATE=tracing.go",
	} {
		_, err := newCollector(env(word))
		name, _, _ := strings.Cut(word[1:], "=")
		require.ErrorContains(t, err, "OTEL_EXPORTER_OTLP_"+name)
		require.ErrorAs(t, err, new(settings.Problems), "which gives exit status 2")
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestUploadFollowsTheVariablesAndRetries(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/base/v1/traces", r.URL.Path)
		assert.Equal(t, "Basic a+b=", r.Header.Get("Authorization"))
		assert.Equal(t, "gzip", r.Header.Get("Content-Encoding"))
		if unpacked, err := gzip.NewReader(r.Body); assert.NoError(t, err) {
			body, _ := io.ReadAll(unpacked)
			assert.Contains(t, string(body), "a-schema")
		}
		w.WriteHeader([]int{http.StatusServiceUnavailable, http.StatusOK, http.StatusBadRequest}[calls.Add(1)-1])
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	block := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(block), 0o600))

	c, err := newCollector(env("~ENDPOINT=" + server.URL + "/base/ ~CERTIFICATE=" + ca +
		" ~COMPRESSION=gzip ~TIMEOUT=90000 ~HEADERS=authorization=no ~TRACES_HEADERS=authorization=Basic%20a+b=,"))
	require.NoError(t, err)
	spans := []*otlp.ResourceSpans{{SchemaUrl: "a-schema"}}
	require.NoError(t, c.UploadTraces(t.Context(), spans))
	assert.EqualError(t, c.UploadTraces(t.Context(), spans), "the collector answered 400")
	assert.EqualValues(t, 3, calls.Load())
}

// queue keeps what is published to it.
type queue struct {
	delivery.Broker
	messages []*message.Message
}

func (q *queue) Publish(_ string, messages ...*message.Message) error {
	q.messages = append(q.messages, messages...)
	return nil
}

func (q *queue) send(topic string, msg *message.Message) error { return q.Publish(topic, msg) }

func (*queue) Close() error { return nil }

// attempt runs a handler under the middleware, and returns the spans in the order in which they ended.
func attempt(d *webhook.Attempt, metadata message.Metadata, handler func(context.Context) error) []sdk.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	tracer := &Tracer{sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("")}
	msg := message.NewMessageWithContext(webhook.WithAttempt(context.Background(), d), d.ID, nil)
	msg.Metadata = metadata
	func() {
		defer func() { _ = recover() }()
		_, _ = tracer.Middleware()(func(m *message.Message) ([]*message.Message, error) {
			return nil, handler(m.Context())
		})(msg)
	}()
	return recorder.Ended()
}

func TestAFollowUpContinuesTheProducersTrace(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	broker, metadata := &queue{}, message.Metadata{"TraceParent": "00-" + traceID + "-b7ad6b7169203331-01"}
	spans := attempt(&webhook.Attempt{Publish: broker.send}, metadata, func(ctx context.Context) error {
		return webhook.Publish(ctx, "invoice.sent", 1)
	})

	require.Len(t, spans, 2)
	send, process := spans[0], spans[1]
	assert.Equal(t, "b7ad6b7169203331", process.Parent().SpanID().String())
	assert.Equal(t, process.SpanContext().SpanID(), send.Parent().SpanID())
	header := func(span sdk.ReadOnlySpan) string {
		return "00-" + traceID + "-" + span.SpanContext().SpanID().String() + "-01"
	}
	assert.Equal(t, message.Metadata{"traceparent": header(process)}, metadata)
	assert.Equal(t, header(send), broker.messages[0].Metadata["traceparent"])
}

func TestAFailureIsRecordedWithoutItsText(t *testing.T) {
	private := errors.New("a card number")
	for kind, handler := range map[string]func(context.Context) error{
		"_OTHER":      func(context.Context) error { return private },
		"permanent":   func(context.Context) error { return webhook.Permanent(private) },
		"unavailable": func(context.Context) error { return webhook.Unavailable(private) },
		"timeout":     func(context.Context) error { return context.DeadlineExceeded },
		"panic":       func(context.Context) error { panic(private) },
	} {
		spans := attempt(&webhook.Attempt{}, message.Metadata{}, handler)
		require.Len(t, spans, 1)
		assert.Equal(t, kind, spans[0].Status().Description)
		assert.Empty(t, spans[0].Events(), "the SDK would record a panic's value")
	}
}
