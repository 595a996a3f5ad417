// Package spans adds steps to the OpenTelemetry trace of a job. Outside a job that is being traced, it does nothing.
// A span holds names and numbers that kbench chose: never a seed, source text, a command or a task's output.
package spans

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// Scope starts the name of each of kbench's tracers.
const Scope = "github.com/kbench-dev/kbench"

// Start begins a step of the job whose span is in ctx. Work that outlives its job, such as
// refilling a pool, gets no span. The caller must End the result, which is never nil.
func Start(ctx context.Context, name string, attributes ...attribute.KeyValue) trace.Span {
	job := trace.SpanFromContext(ctx)
	if !job.IsRecording() {
		return noop.Span{}
	}
	_, span := job.TracerProvider().Tracer(Scope).Start(ctx, name, trace.WithAttributes(attributes...))
	return span
}
