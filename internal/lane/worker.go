package lane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spare"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// worker is the task of the reference or of one candidate.
type worker struct {
	task      Task
	workspace *sandbox.Workspace
	state     workerState
	gated     bool
	dir       string // what it sees as language.SupportDir, which is its own

	// These are set when a bench takes it.
	bench *Bench
	side  problem.Side

	// These are set once it is running.
	arena  *arena.File
	handle verifier.Worker
}

type workerState int

const (
	created workerState = iota // it has run no more than a gated runner's imports
	atGate                     // its runner has done those, and has no code under test yet
	running
	ended
)

// launch creates a task with a workspace of its own.
func launch(ctx context.Context, in Sandbox, task sandbox.TaskSpec) (_ *worker, err error) {
	w := &worker{}
	if w.workspace, err = in.NewWorkspace(task.Role, task.Limits.Disk); err != nil {
		return nil, err
	}
	task.Workspace = w.workspace
	if w.task, err = in.Create(ctx, task); err != nil {
		w.workspace.Close()
		return nil, err
	}
	return w, nil
}

// goToGate does nothing for a runner that has no gate, or is there.
func (w *worker) goToGate(ctx context.Context, cpus []int) error {
	if !w.gated || w.state == atGate {
		return nil
	}
	if err := w.task.Start(ctx, cpus); err != nil {
		return err
	}
	err := spare.AwaitGate(ctx, w.workspace, w.task.Ended)
	if errors.Is(err, spare.ErrNoGate) {
		return &falseStart{w.task.Stop()}
	}
	if err == nil {
		w.state = atGate
	}
	return err
}

// falseStart is a runner that did not reach its gate.
type falseStart struct{ outcome problem.Outcome }

func (f *falseStart) Error() string {
	return fmt.Sprintf("the runner %s: %s", blame.DescribeExit(f.outcome.Status), blame.LastLine(f.outcome.Log))
}

// start gives the worker its bench's files and arena, and an artifact with any specFolder in it, and
// lets the runner go. No other worker of that side may be running on the bench.
func (w *worker) start(ctx context.Context, artifact *cache.Artifact, specFolder files.Set, cpus []int) (err error) {
	if err := linkShared(w.bench.dirs[w.side], w.dir); err != nil {
		return err
	}
	w.arena = w.bench.arenas[w.side]
	if err := w.arena.MoveTo(w.dir); err != nil {
		return err
	}
	dir := filepath.Join(w.dir, language.Artifact)
	if err := artifact.Walk(files.WriteTo(dir, os.Geteuid())); err != nil {
		return err
	}
	if err := specFolder.Write(filepath.Join(dir, language.SpecCopy), os.Geteuid()); err != nil {
		return err
	}
	if w.state == atGate {
		if err := spare.OpenGate(w.workspace); err != nil {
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
		if w.arena != nil {
			w.arena.Leave(w.dir)
		}
		_ = os.RemoveAll(w.dir)
	}
	return outcome
}

// linkShared gives a worker's directory what the reference's build shared, in place of anything of the same name.
func linkShared(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, from)
		switch {
		case err != nil || name == "" || name == "/"+language.Arena:
			return err
		case name == "/"+language.Artifact && entry.IsDir():
			return fs.SkipDir
		case name == "/"+language.Artifact:
			return nil
		}
		if err := os.RemoveAll(to + name); err != nil {
			return err
		}
		if entry.IsDir() {
			return files.Mkdir(to+name, os.Geteuid())
		}
		return os.Link(path, to+name)
	})
}
