package lane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spare"
)

// pattern is all that a worker is made from, which is nothing of any reference or candidate.
// So a worker suits every spec that gives the same pattern.
type pattern struct {
	in     Sandbox
	task   sandbox.TaskSpec // without its workspace and its language.SupportDir
	gpu    string           // the UUID of the one that task.Devices gives, or ""
	runner runnerFiles
	gated  bool
}

// runnerFiles is what a worker's language.SupportDir starts with.
type runnerFiles struct {
	set  files.Set
	hash string
}

// placeholder is for a runner that the reference's build makes. runc looks for it when it
// creates a sandbox, which may be before it is built.
var placeholder = runnerFiles{set: files.Set{language.Runner: {Executable: true}}}

func (p pattern) key() string { return fmt.Sprintf("%x %s %s", p.task.Shape(), p.gpu, p.runner.hash) }

// create returns a worker in which nothing runs yet. from may be nil.
func (p pattern) create(ctx context.Context, from *sandbox.Snapshot) (*worker, error) {
	dir, err := p.in.NewDir(p.runner.set)
	for name := range p.runner.set {
		if err == nil { // gVisor refuses to restore a task if a file that it knew has another time
			err = os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Unix(1e9, 0))
		}
	}
	var w *worker
	if err == nil {
		task := p.task
		// All of it belongs to root, so only the arena can be written.
		task.From, task.Mounts = from, slices.Concat([]specs.Mount{sandbox.Writable(dir, language.SupportDir)}, task.Mounts)
		w, err = launch(ctx, p.in, task)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	w.dir, w.gated = dir, p.gated
	return w, nil
}

// launch is create, and then takes a gated runner to its gate.
func (p pattern) launch(ctx context.Context, from *sandbox.Snapshot) (*worker, error) {
	w, err := p.create(ctx, from)
	if err != nil {
		return nil, err
	}
	if err := w.goToGate(ctx, p.task.CPUs); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// spareWorker is a worker in the pool's stock.
type spareWorker struct {
	*worker
	// reachedGate, if set, is called while it still runs there.
	reachedGate func(context.Context) error
}

// kindOf describes the spares of a pattern.
func (p *Pool) kindOf(pat pattern, count int, oncePerSpec bool) spare.Kind {
	return spare.Kind{
		Key: pat.key(), Count: count, CPUs: len(pat.task.CPUs), Large: pat.gated, OncePerSpec: oncePerSpec,
		Make: func(ctx context.Context, cpus []int) (spare.Sandbox, error) {
			placed := pat
			placed.task.CPUs = cpus
			return p.snapshots.beginSpare(ctx, placed)
		},
	}
}

func (s spareWorker) Advance(ctx context.Context, cpus []int) error {
	err := s.goToGate(ctx, cpus)
	if err == nil && s.reachedGate != nil {
		err = s.reachedGate(ctx)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if failed := s.task.Hold(); failed != nil {
		return failed
	}
	return err
}

func (s spareWorker) Ended() bool { return s.task.Ended() }
func (s spareWorker) Close()      { s.close() }
