// Package tracing follows an event with OpenTelemetry, from the ingress through each attempt to the downstream. It is
// set up by the standard OTEL_* variables, and until they name an exporter nothing of it is on an event's path.
//
// To do without it, delete this folder and the lines in internal/app that then do not compile.
package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"example.com/webhooks/internal/settings"
)

// lastExport is how long a collector that is down can delay the exit.
const lastExport = 2 * time.Second

// Tracer makes the spans. A nil Tracer is valid, and adds nothing.
type Tracer struct{ tracer trace.Tracer }

// New returns nil unless the environment asks for traces. The cleanup function sends the last spans.
func New(ctx context.Context, log *slog.Logger) (t *Tracer, cleanup func(), err error) {
	if on, err := wanted(os.Getenv); !on {
		return nil, func() {}, err
	}
	sometimes := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		sometimes.Do(func() { log.Warn("tracing is failing; events are not affected", "error", err) })
	}))

	client, err := newCollector(os.Getenv)
	if err != nil {
		return nil, nil, err
	}
	exporter, err := otlptrace.New(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	service, err := resource.New(ctx, // a later option wins
		resource.WithAttributes(attribute.String("service.name", "webhooks")),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, nil, settings.Problems{"OTEL_RESOURCE_ATTRIBUTES": err}
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))

	// The libraries that handlers use look here, and so their spans join the attempt's.
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})

	return &Tracer{tracer: provider.Tracer("webhooks")}, func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastExport)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not sent", "error", err)
		}
	}, nil
}

// wanted reads the variables that the Go SDK leaves to the application.
func wanted(env environment) (bool, error) {
	switch exporter := strings.ToLower(env.otel("TRACES_EXPORTER")); {
	case strings.EqualFold(env.otel("SDK_DISABLED"), "true"), exporter == "none":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, settings.Problems{"OTEL_TRACES_EXPORTER": fmt.Errorf("is %q, and must be otlp or none", exporter)}
	default:
		return exporter == "otlp" || env.otlp("ENDPOINT") != "", nil
	}
}
