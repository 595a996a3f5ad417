package server

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/kbench-dev/kbench/internal/api"
)

const traceparentHeader = "traceparent"

// traceparentOf names the span of ctx, in a form that outlasts a restart. It returns "" if there is none.
func traceparentOf(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentHeader]
}

// startSpan starts the span of a job, which covers its time in the queue too.
func startSpan(t ticket) trace.Span {
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparentHeader: t.Traceparent})
	_, span := otel.Tracer("github.com/kbench-dev/kbench/internal/server").Start(parent, "job",
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(t.Accepted),
		trace.WithAttributes(attribute.String("kbench.job.id", t.ID), attribute.String("kbench.caller", t.Caller)))
	return span
}

func endSpan(span trace.Span, answer api.Job) {
	span.SetAttributes(attribute.String("kbench.job.state", string(answer.State)))
	if r := answer.Record; r != nil {
		span.SetAttributes(attribute.String("kbench.verdict", string(r.Verdict)), attribute.String("kbench.reason", string(r.Reason)))
	}
	if answer.State != api.Cancelled && !stands(answer) {
		span.SetStatus(codes.Error, "the host could not judge it")
	}
	span.End()
}
