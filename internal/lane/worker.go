package lane

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// importPatience bounds a runner's way to its gate, which involves no code under test.
const importPatience = 5 * time.Minute

// worker is the task of the reference or of one candidate.
type worker struct {
	task      Task
	workspace *sandbox.Workspace
	state     workerState
	dir       string          // what it sees as language.SupportDir
	handle    verifier.Worker // set once it is running
}

type workerState int

const (
	created workerState = iota // nothing has run in it
	atGate                     // its runner has started, and has no code under test yet
	running
	ended
)

// launch creates a task with a workspace of its own. A gated runner is also started, and awaited at its gate.
func launch(ctx context.Context, in Sandbox, task sandbox.TaskSpec, gated bool) (_ *worker, err error) {
	w := &worker{}
	if w.workspace, err = in.NewWorkspace(task.Role, task.Limits.Disk); err != nil {
		return nil, err
	}
	task.Workspace = w.workspace
	if w.task, err = in.Create(ctx, task); err != nil {
		w.workspace.Close()
		return nil, err
	}
	if gated {
		if err := w.goToGate(ctx, task.CPUs); err != nil {
			w.close()
			return nil, err
		}
	}
	return w, nil
}

func (w *worker) goToGate(ctx context.Context, cpus []int) error {
	if err := w.task.Start(ctx, cpus); err != nil {
		return err
	}
	for deadline := time.Now().Add(importPatience); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if _, err := os.Lstat(w.workspace.Path(language.GateReached)); err == nil {
			w.state = atGate
			return nil
		}
		if w.task.Ended() || time.Now().After(deadline) {
			return &falseStart{w.task.Stop()}
		}
	}
	return context.Cause(ctx)
}

// falseStart is a runner that did not reach its gate.
type falseStart struct{ outcome problem.Outcome }

func (f *falseStart) Error() string {
	return fmt.Sprintf("the runner %s: %s", blame.DescribeExit(f.outcome.Status), blame.LastLine(f.outcome.Log))
}

// start puts an artifact in the worker's directory, with any specFolder in it, and lets
// the runner go. No other worker of that side may be running on the bench.
func (w *worker) start(ctx context.Context, artifact *cache.Artifact, specFolder files.Set, cpus []int) (err error) {
	dir := filepath.Join(w.dir, language.Artifact)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := artifact.Walk(files.WriteTo(dir, os.Geteuid())); err != nil {
		return err
	}
	if err := specFolder.Write(filepath.Join(dir, language.SpecCopy), os.Geteuid()); err != nil {
		return err
	}
	if w.state == atGate {
		if err := os.Mkdir(w.workspace.Path(language.GateOpen), 0o755); err != nil {
			return err
		}
	}
	if err := w.task.Start(ctx, cpus); err != nil {
		return err
	}
	w.state = running
	w.handle.Descriptors = w.task.GPUExports
	if w.handle.Usage, w.handle.Waiting, err = w.task.OpenMeter(); err != nil {
		return err
	}
	if w.handle.FreezerControl, w.handle.FreezerState, err = w.task.OpenFreezer(); err != nil {
		return err
	}
	var lifeline *os.File
	if w.handle.Alive, lifeline, err = os.Pipe(); err != nil {
		return err
	}
	go func() {
		<-w.task.Done()
		_ = lifeline.Close()
	}()
	return nil
}

// close ends the worker, frozen or not, and removes it. It may be repeated.
func (w *worker) close() problem.Outcome {
	outcome := w.task.Stop()
	if w.state != ended {
		w.state = ended
		w.handle.Close()
		w.task.Close()
		w.workspace.Close()
	}
	return outcome
}
