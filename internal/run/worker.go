package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// worker is the task of the reference or of one candidate.
type worker struct {
	dir    string
	gate   string // the runner waits for this to exist; "" if it has not started
	task   *sandbox.Task
	handle verifier.Worker
	undo   undo
}

// undo is a stack of clean-up steps.
type undo []func()

func (u *undo) add(step func()) { *u = append(*u, step) }

func (u *undo) run() {
	for i := len(*u) - 1; i >= 0; i-- {
		(*u)[i]()
	}
	*u = nil
}

var roles = [2]policy.Role{problem.Reference: policy.Reference, problem.Candidate: policy.Candidate}

// newWorker returns a frozen sandbox with no code under test in it yet. Both sides
// get the same image, runtime, limits and GPU.
func (l *lane) newWorker(ctx context.Context, side problem.Side, j *job, cpus []int) (*worker, error) {
	builder := l.plan.Workers[problem.Reference]
	var private []string
	if side == problem.Candidate {
		if private = surroundings(j.source); !j.impostor {
			builder = l.plan.Workers[side]
		}
	}
	limits := l.policy.Limits.Run
	if builder.ArenaCopies > 0 {
		limits.Memory += policy.Size(builder.ArenaCopies * verifier.SharedBytes(&l.problem))
	}
	task, err := l.task(roles[side], limits, cpus, private...)
	if err != nil {
		return nil, err
	}
	task.Args, task.Devices = builder.Args, l.devices
	task.Env = slices.Concat(builder.Env, []string{fmt.Sprint("OMP_NUM_THREADS=", len(cpus))}, task.Env)
	// All of it belongs to root, so only the arena can be written.
	task.Mounts = append(task.Mounts, sandbox.Writable(l.dirs[side], language.SupportDir))
	if side == problem.Reference && l.compiled != nil {
		task.Mounts = append(task.Mounts, sandbox.Writable(l.compiled.Path(problem.WorkDir), builder.KeptDir))
		task.Env = slices.Concat(builder.KeptEnv, task.Env)
	}
	w, err := l.standBy(ctx, side, task, builder.Gated)
	if err != nil {
		return nil, err
	}
	if w.dir, err = l.dirs[side], w.task.Hold(); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// takeWorker returns the sandbox that was made ahead for j, or else a new one. It needs the lane's lease.
func (l *lane) takeWorker(ctx context.Context, side problem.Side, j *job) (_ *worker, err error) {
	if j.lacks(side) {
		j.workers[side], err = l.newWorker(ctx, side, j, l.timed.Workers)
	}
	return j.workers[side], err
}

// start puts an artifact in the worker's directory and lets the runner go. No other
// worker of that side may be running.
func (w *worker) start(ctx context.Context, artifact files.Set, cpus []int) (err error) {
	dir := filepath.Join(w.dir, language.Artifact)
	if err := errors.Join(os.RemoveAll(dir), artifact.Write(dir, 0)); err != nil {
		return err
	}
	if w.gate != "" {
		if err := os.Mkdir(w.gate, 0o755); err != nil {
			return err
		}
	}
	if err := w.task.Start(ctx, cpus); err != nil {
		return err
	}
	w.undo.add(func() { w.handle.Close() })
	if w.handle.FreezerControl, w.handle.FreezerState, err = w.task.OpenFreezer(); err != nil {
		return err
	}
	var ended *os.File
	if w.handle.Alive, ended, err = os.Pipe(); err != nil {
		return err
	}
	go func() {
		<-w.task.Done()
		_ = ended.Close()
	}()
	return nil
}

// close ends the worker, frozen or not.
func (w *worker) close() problem.Outcome {
	defer w.undo.run()
	return w.task.Stop()
}
