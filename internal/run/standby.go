package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

const (
	// importPatience bounds a runner's way to its gate, which involves no code under test.
	importPatience = 5 * time.Minute
	// standbyMemory must be available for runners to import ahead of their turn.
	standbyMemory = 4 << 30
)

// warm makes the sandboxes that a job will need on this lane, without the lane's
// lease. What it cannot make is made under the lease, where a failure is explained.
func (l *lane) warm(ctx context.Context, j *job) {
	n := l.policy.Limits.Run.CPUs
	if n > len(l.untimed) { // gVisor and OpenMP count their CPUs once
		return
	}
	if l.plan.Workers[problem.Candidate].Gated && availableMemory() < standbyMemory {
		return
	}
	var both sync.WaitGroup
	for _, side := range []problem.Side{problem.Reference, problem.Candidate} {
		// Only a GPU's reference ends with each lease.
		if j.lacks(side) && (side == problem.Candidate || l.gpu != nil) {
			both.Go(func() {
				if cpus, release, err := l.share(ctx, n, "preparing for "+l.spec.Name); err == nil {
					defer release()
					j.workers[side], _ = l.newWorker(ctx, side, j, cpus)
				}
			})
		}
	}
	both.Wait()
}

// template is the snapshot that one side's workers on a lane start from.
type template struct {
	mu       sync.Mutex
	shape    [32]byte
	snapshot *sandbox.Snapshot
}

// standBy brings a task as far as it can go without any code under test. Under
// runsc, the first gated runner is saved there and the later ones are clones of it.
func (l *lane) standBy(ctx context.Context, side problem.Side, task sandbox.TaskSpec, gated bool) (*worker, error) {
	once := side == problem.Reference && l.gpu == nil
	if !gated || task.Runtime != policy.Runsc || once || !l.snapshots() {
		return l.launch(ctx, task, gated)
	}
	t, clone := &l.templates[side], task
	t.mu.Lock()
	if t.snapshot == nil && l.snapshots() {
		defer t.mu.Unlock()
		w, err := l.launch(ctx, task, true)
		if err != nil {
			return nil, err
		}
		if t.snapshot, err = w.task.Snapshot(ctx); err == nil {
			t.shape = task.Shape()
			return w, nil
		}
		w.close()
		l.giveUpSnapshots(ctx, err)
		return l.launch(ctx, task, true)
	}
	if t.shape == task.Shape() { // unless it has other paths masked
		clone.From = t.snapshot
	}
	t.mu.Unlock()
	w, err := l.launch(ctx, clone, true)
	if err == nil || clone.From == nil {
		return w, err
	}
	w, coldErr := l.launch(ctx, task, true)
	if coldErr == nil { // so the snapshot was at fault, and not the host
		l.giveUpSnapshots(ctx, err)
	}
	return w, coldErr
}

func (e *engine) snapshots() bool {
	e.snapshotsProbed.Do(func() {
		if err := sandbox.CanSnapshot(); err != nil {
			e.giveUpSnapshots(context.Background(), err)
		}
	})
	return !e.coldStarts.Load()
}

func (e *engine) giveUpSnapshots(ctx context.Context, cause error) {
	if !e.coldStarts.Swap(true) && ctx.Err() == nil {
		e.Progress.Note("note: each worker imports torch itself, as it cannot start from a snapshot: %v", cause)
	}
}

// launch creates a task with a workspace of its own. A gated runner is also started, and awaited at its gate.
func (l *lane) launch(ctx context.Context, task sandbox.TaskSpec, gated bool) (_ *worker, err error) {
	w := &worker{}
	if task.Workspace, err = l.session.NewWorkspace(task.Role, task.Limits.Disk); err != nil {
		return nil, err
	}
	w.undo.add(task.Workspace.Close)
	if w.task, err = l.session.Create(ctx, task); err != nil {
		w.undo.run()
		return nil, err
	}
	w.undo.add(func() { w.task.Close() })
	if !gated {
		return w, nil
	}
	w.gate = task.Workspace.Path(language.GateOpen)
	if err = w.task.Start(ctx, task.CPUs); err == nil {
		err = awaitGate(ctx, w.task, task.Workspace.Path(language.GateReached))
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func awaitGate(ctx context.Context, task *sandbox.Task, sign string) error {
	for deadline := time.Now().Add(importPatience); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if _, err := os.Lstat(sign); err == nil {
			return nil
		}
		if task.Ended() || time.Now().After(deadline) {
			return &falseStart{task.Stop()}
		}
	}
	return context.Cause(ctx)
}

// falseStart is a runner that did not reach its gate.
type falseStart struct{ problem.Outcome }

func (f *falseStart) Error() string {
	return fmt.Sprintf("the runner %s: %s", describeExit(f.Status), lastLine(f.Log))
}

// blameStart explains why a worker could not be made.
func (e *engine) blameStart(err error) *setback {
	if f, ok := errors.AsType[*falseStart](err); ok {
		found := &verifier.Fault{Reason: report.Crashed, Failure: report.Failure{Stage: report.StageStart}}
		return blameWorker(found, f.Outcome, e.policy.Limits.Run)
	}
	return hostSetback(report.StageStart, err)
}
