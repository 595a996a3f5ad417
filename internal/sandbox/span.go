package sandbox

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/kbench-dev/kbench/internal/spans"
)

// taskSpan is a task's part in the trace of a job. The zero value has none.
type taskSpan struct {
	mu    sync.Mutex
	span  trace.Span
	job   trace.SpanID
	ended bool
}

// follow makes the task a step of ctx's job. One that was made ahead joins the job that starts it.
func (s *taskSpan) follow(ctx context.Context, id string, spec TaskSpec) {
	job := trace.SpanFromContext(ctx)
	if !job.IsRecording() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.job == job.SpanContext().SpanID() {
		return
	}
	if s.span != nil {
		s.span.End()
	}
	s.job = job.SpanContext().SpanID()
	s.span = spans.Start(ctx, "task "+string(spec.Role), attribute.String("container.id", id),
		attribute.String("kbench.task.role", string(spec.Role)), attribute.String("kbench.task.runtime", spec.Runtime))
}

// end takes an error only for a failure of the host. Its text stays out, as it may quote a command.
func (s *taskSpan) end(err error, attributes ...attribute.KeyValue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.span != nil && !s.ended {
		if err != nil {
			s.span.SetStatus(codes.Error, "containerd or the runtime failed")
		}
		s.span.SetAttributes(attributes...)
		s.span.End()
	}
	s.ended = true
}

// endSpan follows the task's exit.
func (t *Task) endSpan() {
	t.span.end(t.exit.Error(), attribute.Int("process.exit.code", int(t.exit.ExitCode())), attribute.Bool("kbench.task.killed", t.killed))
}
