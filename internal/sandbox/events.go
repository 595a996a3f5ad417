package sandbox

import (
	"fmt"
	"time"

	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
)

// NewID draws the name of a task in containerd and in the audit log.
func (s *Session) NewID(role policy.Role) string {
	return fmt.Sprintf("%s-%d-%s", s.id, s.serial.Add(1), role)
}

// A failure to record is kept by the log, which reports it when it closes.

func (t *Task) recordStart() {
	fields := events.Fields{
		"task": t.id, "role": t.spec.Role, "runtime": t.spec.Runtime, "image": t.spec.Root.Name,
		"uid": t.spec.UID(), "cpus": t.spec.CPUs, "limits": t.spec.Limits, "network": t.spec.Network != nil, "gpu": t.spec.Devices != nil,
	}
	if t.spec.From != nil {
		fields["restored_from"] = t.spec.From.origin
	}
	_ = t.session.Events.Record("task_start", fields)
}

func (t *Task) recordResume() {
	_ = t.session.Events.Record("task_resume", events.Fields{"task": t.id, "role": t.spec.Role, "cpus": t.spec.CPUs, "limits": t.spec.Limits})
}

func (t *Task) recordEnd(o problem.Outcome) {
	if t.started.IsZero() {
		return
	}
	fields := events.Fields{
		"task": t.id, "role": t.spec.Role, "status": o.Status, "duration_ns": time.Since(t.started), "peak_memory": o.PeakMemory,
	}
	if o.Exceeded != "" {
		fields["exceeded"] = o.Exceeded
	}
	if o.Err != nil {
		fields["status"], fields["error"] = nil, o.Err.Error()
	}
	_ = t.session.Events.Record("task_end", fields)
}
