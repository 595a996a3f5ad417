package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// The limits that a task can exceed, by their keys under `limits`.
const (
	LimitMemory  = "memory"
	LimitPids    = "pids"
	LimitDisk    = "disk"
	LimitLog     = "log"
	LimitTimeout = "timeout"
)

// Outcome is what the host saw of a task.
type Outcome struct {
	Status     int    // the exit status, or 128 plus a signal
	Exceeded   string // a limit, or ""
	PeakMemory int64  // bytes; 0 if unknown
	Log        string // the head and tail of its output; untrusted
	// Err is set if the host, not the task, is why it ended. Status then means nothing.
	Err error
}

// Close stops the task and removes it.
func (t *Task) Close() Outcome {
	defer t.delete()
	return t.Stop()
}

// Stop kills the task if it still runs, and says how it ended. It is much quicker than Close.
func (t *Task) Stop() Outcome {
	if t.outcome != nil {
		return *t.outcome
	}
	t.Kill()
	<-t.done
	if t.exit.Error() != nil {
		t.group.Kill()
	}
	usage, full := t.group.Usage(), t.spec.Workspace.full()
	t.drain()
	o := Outcome{Status: int(t.exit.ExitCode()), PeakMemory: usage.PeakMemory, Log: t.log.String()}
	switch exceeded := t.exceeded.Load(); {
	case t.exit.Error() != nil:
		o.Err = fmt.Errorf("containerd lost the %s task: %w", t.spec.Role, t.exit.Error())
	case usage.OOMKilled && !usage.HitMemory:
		o.Err = errors.New("the host ran out of memory and killed a task that was within its own limit")
	case usage.OOMKilled:
		o.Exceeded = LimitMemory
	case usage.HitPids:
		o.Exceeded = LimitPids
	case full:
		o.Exceeded = LimitDisk
	case exceeded != nil:
		o.Exceeded = *exceeded
	}
	t.outcome = &o
	t.recordEnd(o)
	return o
}

// drain waits for the rest of the output. Only a lost shim keeps the pipes open,
// or a slow reader of the copies, for which Close waits.
func (t *Task) drain() {
	drained := make(chan struct{})
	go func() {
		t.task.IO().Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(time.Second):
	}
}

// Run runs a task to its end, or to its timeout.
func (s *Session) Run(ctx context.Context, spec TaskSpec) (Outcome, error) {
	t, err := s.Start(ctx, spec)
	if err != nil {
		return Outcome{}, err
	}
	timeout := time.NewTimer(spec.Limits.Timeout)
	defer timeout.Stop()
	select {
	case <-t.done:
	case <-timeout.C:
		t.exceed(LimitTimeout)
	case <-ctx.Done():
		t.Close()
		return Outcome{}, context.Cause(ctx)
	}
	o := t.Close()
	// A compiler deletes what filled the disk before it exits, so only its words remain.
	// A task that fakes them merely renames its own failure.
	if o.Status != 0 && o.Exceeded == "" && strings.Contains(o.Log, "No space left on device") {
		o.Exceeded = LimitDisk
	}
	return o, o.Err
}
