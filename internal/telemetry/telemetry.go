// Package telemetry sends traces to the OpenTelemetry collector that the standard OTEL_* variables name.
package telemetry

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/time/rate"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/spans"
)

// flushTimeout bounds how long a collector that does not answer can delay the exit.
const flushTimeout = 5 * time.Second

// Options configure Start.
type Options struct {
	Version string
	Leases  lease.Queue // exports wait for the timings in it
	Warn    func(format string, args ...any)
}

// Start sets the global tracer up, if the environment asks for traces. The caller must call flush before it exits.
func Start(ctx context.Context, o Options) (flush func(), err error) {
	exporter, err := chooseExporter(ctx)
	if exporter == nil || err != nil {
		return func() {}, err
	}
	seldom := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { o.Warn("OpenTelemetry: %v", err) })
	}))
	// The provider gives OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES less weight than this, so they are read here too.
	described, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "kbench"), attribute.String("service.version", o.Version)), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err)
	}
	patience, losePatience := context.WithCancel(context.WithoutCancel(ctx))
	provider := sdk.NewTracerProvider(sdk.WithResource(described), sdk.WithBatcher(betweenTimings{exporter, o.Leases, patience}))
	otel.SetTracerProvider(ownOnly{provider: provider})
	return func() {
		// Another process may go on timing for longer than this one can wait.
		defer time.AfterFunc(flushTimeout/2, losePatience).Stop()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			o.Warn("OpenTelemetry: the last spans were not sent: %v", err)
		}
	}, nil
}

// chooseExporter returns nil if traces are off. The exporters read their other variables themselves.
func chooseExporter(ctx context.Context) (sdk.SpanExporter, error) {
	setting := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_" + name))) }
	kind, endpoint := setting("TRACES_EXPORTER"), cmp.Or(setting("EXPORTER_OTLP_TRACES_ENDPOINT"), setting("EXPORTER_OTLP_ENDPOINT"))
	switch {
	case setting("SDK_DISABLED") == "true", kind == "none", kind == "" && endpoint == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fault.Usage("use otlp or none", "OTEL_TRACES_EXPORTER=%q is not supported", kind)
	}
	switch protocol := cmp.Or(setting("EXPORTER_OTLP_TRACES_PROTOCOL"), setting("EXPORTER_OTLP_PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fault.Usage("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc", "the OTLP protocol %q is not supported", protocol)
	}
}

// ownOnly traces only kbench's own code. containerd's client would add a trace for each
// call that is made outside a job, and attributes that kbench has not chosen.
type ownOnly struct {
	noop.TracerProvider
	provider trace.TracerProvider
}

func (o ownOnly) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	if strings.HasPrefix(name, spans.Scope) {
		return o.provider.Tracer(name, options...)
	}
	return o.TracerProvider.Tracer(name, options...)
}
