package tests

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"example.com/webhooks/tests/harness"
)

func TestATraceFollowsAnEventThroughItsRetries(t *testing.T) {
	t.Parallel()
	rig, collector := harness.New(t), harness.NewDownstream(t)
	rig.Route("billing", harness.Env{"RETRY": "50ms,60ms", "URL": rig.Downstream.URL + "/in?token=private-token"})
	rig.Env["SOURCE_STRIPE_SECRETS"] = "private-secret"
	rig.RawEnv = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_SERVICE_NAME=billing-hooks"}
	rig.Downstream.Answer(http.StatusInternalServerError, http.StatusTooManyRequests, http.StatusOK)
	worker := rig.Start()

	body := `{"id":"evt_1","type":"invoice.paid","email":"private-body"}`
	sent := rig.RunWithInput(body, "send", "--source", "stripe", "--to", worker.IngressURL)
	require.Zero(t, sent.Status, sent.Stderr)
	calls := rig.Downstream.WaitCalls(3)
	rig.Publish("bad.\xff", harness.Event("bad \xff", "{}")) // which must not cost the batch that it is in
	rig.Downstream.WaitCalls(4)
	worker.Stop() // which sends the last spans

	spans := map[string]*otlp.Span{}
	var accepted *otlp.Span
	for _, export := range collector.Calls() {
		assert.Equal(t, "/v1/traces", export.Path)
		assert.Contains(t, string(export.Body), "billing-hooks")
		assert.NotContains(t, string(export.Body), "private-")
		var data otlp.TracesData
		require.NoError(t, proto.Unmarshal(export.Body, &data))
		for _, span := range data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			spans[fmt.Sprintf("00-%x-%x-01", span.GetTraceId(), span.GetSpanId())] = span
			if span.GetName() == "send stripe" {
				accepted = span
			}
		}
	}
	require.NotNil(t, accepted)
	for i, failure := range []string{"500", "429", ""} {
		span := spans[calls[i].Header.Get("traceparent")]
		require.NotNil(t, span, "the downstream must be given the attempt's span")
		assert.Equal(t, "process billing", span.GetName())
		assert.Equal(t, accepted.GetTraceId(), span.GetTraceId())
		assert.Equal(t, accepted.GetSpanId(), span.GetParentSpanId())
		assert.Equal(t, failure, span.GetStatus().GetMessage())
	}
}

func TestACollectorThatHangsHoldsNothingUp(t *testing.T) {
	rig, collector := billing(t, nil), harness.NewDownstream(t)
	collector.Handle(func(_ http.ResponseWriter, call harness.Call) { <-call.Gone })
	rig.RawEnv = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_EXPORTER_OTLP_TIMEOUT=600000",
		"OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
	}
	worker := rig.Start()
	rig.Broker.PublishN(rig.Namespace, "invoice.paid", 50, numbered)
	collector.WaitCalls(1)
	rig.Downstream.WaitCalls(50)
	worker.Stop()
}
