package sandbox

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
)

// Close stops the task and removes it.
func (t *Task) Close() problem.Outcome {
	defer t.delete()
	return t.Stop()
}

// Stop kills the task if it still runs, and says how it ended. It is much quicker than Close.
func (t *Task) Stop() problem.Outcome {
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
	o := problem.Outcome{Status: int(t.exit.ExitCode()), PeakMemory: usage.PeakMemory, Log: t.log.String()}
	switch exceeded := t.exceeded.Load(); {
	case t.exit.Error() != nil:
		o.Err = fmt.Errorf("containerd lost the %s task: %w", t.spec.Role, t.exit.Error())
	case usage.OOMKilled && !usage.HitMemory:
		o.Err = outOfMemory(t.group.Enclosure())
	case usage.OOMKilled:
		o.Exceeded = problem.LimitMemory
	case usage.HitPids:
		o.Exceeded = problem.LimitPids
	case usage.ForkRefused:
		o.Err = outOfProcesses(t.spec.Role, t.group.Enclosure())
	case full:
		o.Exceeded = problem.LimitDisk
	case exceeded != nil:
		o.Exceeded = *exceeded
	case !t.killed && diedOfSIGKILL(t.process):
		o.Err = killedFromOutside(t.spec.Role)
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

// Run runs a task to its end, or to its timeout. Time that others keep it waiting does not count.
func (s *Session) Run(ctx context.Context, spec TaskSpec) (problem.Outcome, error) {
	t, err := s.Start(ctx, spec)
	if err != nil {
		return problem.Outcome{}, err
	}
	defer t.Close()
	return t.Finish(ctx)
}

// Finish is Run for a task that has been started. It leaves the task to be closed.
func (t *Task) Finish(ctx context.Context) (problem.Outcome, error) {
	if err := t.awaitWithin(ctx, t.spec.Limits.Timeout); err != nil {
		return problem.Outcome{}, err
	}
	o := t.Stop()
	// A compiler deletes what filled the disk before it exits, so only its words remain.
	// A task that fakes them merely renames its own failure.
	if o.Status != 0 && o.Exceeded == "" && strings.Contains(o.Log, "No space left on device") {
		o.Exceeded = problem.LimitDisk
	}
	return o, o.Err
}
