package run

import (
	"context"
	"os"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// worker is the task of the reference or of one candidate.
type worker struct {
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

var roles = [2]policy.Role{verifier.Reference: policy.Reference, verifier.Candidate: policy.Candidate}

// startWorker gives both sides the same image, runtime, limits and CPUs.
func (b *bench) startWorker(ctx context.Context, side verifier.Side, artifact files.Set, private ...string) (_ *worker, err error) {
	w := &worker{}
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	limits := b.policy.Limits.Run
	task, err := b.task(roles[side], limits, b.timed.Workers, private...)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(b.arenas[side].Name())
	w.undo.add(func() { _ = os.RemoveAll(filepath.Join(dir, language.Artifact)) })
	if err := artifact.Write(filepath.Join(dir, language.Artifact), 0); err != nil {
		return nil, err
	}
	if task.Workspace, err = b.session.NewWorkspace(roles[side], limits.Disk); err != nil {
		return nil, err
	}
	w.undo.add(task.Workspace.Close)
	task.Args = language.WorkerArgs()
	// All of it belongs to root, so only the arena can be written.
	task.Mounts = append(task.Mounts, sandbox.Writable(dir, language.SupportDir))
	if w.task, err = b.session.Start(ctx, task); err != nil {
		return nil, err
	}
	w.undo.add(func() { w.handle.Close() })
	if w.handle.FreezerControl, w.handle.FreezerState, err = w.task.OpenFreezer(); err != nil {
		return nil, err
	}
	var ended *os.File
	if w.handle.Alive, ended, err = os.Pipe(); err != nil {
		return nil, err
	}
	go func() {
		<-w.task.Done()
		_ = ended.Close()
	}()
	return w, nil
}

// close ends the worker, frozen or not.
func (w *worker) close() (o sandbox.Outcome) {
	if w.task != nil {
		o = w.task.Close()
	}
	w.undo.run()
	return o
}
