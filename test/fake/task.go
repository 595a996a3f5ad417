package fake

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Task is a lane.Task.
type Task struct {
	Spec sandbox.TaskSpec
	// A hook may set these.
	SnapshotErr, VerifyErr error
	StopsShortOfGate       *atomic.Bool // while it is true, as in a long import

	arena                   os.FileInfo // that it found in its directory; final once it is attached
	attached, removed, held atomic.Bool
	done                    chan struct{}
	ending                  sync.Once
	outcome                 problem.Outcome
}

// End makes the task end by itself.
func (t *Task) End(o problem.Outcome) {
	t.ending.Do(func() {
		t.outcome = o
		close(t.done)
	})
}

// dir is what the task would see as language.SupportDir.
func (t *Task) dir() string { return t.Spec.Mounts[0].Source }

// Code returns what the worker has been given to run.
func (t *Task) Code() string {
	code, _ := os.ReadFile(filepath.Join(t.dir(), language.Artifact, product)) // "" before it has any
	return string(code)
}

// Describes reports whether the task is the description of a reference.
func (t *Task) Describes() bool {
	return slices.Contains(t.Spec.Args, language.SupportDir+"/describe.py")
}

// Start takes a gated runner to its gate, and a description to its end.
func (t *Task) Start(context.Context, []int) error {
	t.held.Store(false)
	if t.Describes() {
		defer t.End(problem.Outcome{})
		return os.WriteFile(filepath.Join(t.Spec.Workspace.Path(problem.OutDir), "signature.json"), []byte(Signature), 0o644)
	}
	gated := slices.ContainsFunc(t.Spec.Env, func(entry string) bool { return strings.HasPrefix(entry, "KBENCH_GATE=") })
	if !gated || t.Ended() || t.StopsShortOfGate != nil && t.StopsShortOfGate.Load() {
		return nil
	}
	return os.MkdirAll(t.Spec.Workspace.Path(problem.GateReached), 0o755)
}

func (t *Task) Snapshot(context.Context) (*sandbox.Snapshot, error) {
	if t.SnapshotErr != nil {
		return nil, t.SnapshotErr
	}
	return &sandbox.Snapshot{}, nil
}

// OpenFreezer is the last step before a worker is handed to the verifier.
func (t *Task) OpenFreezer() (control, state *os.File, err error) {
	if t.arena, err = os.Stat(filepath.Join(t.dir(), language.Arena)); err != nil {
		return nil, nil, err
	}
	t.attached.Store(true)
	control, controlErr := os.Open(os.DevNull)
	state, stateErr := os.Open(os.DevNull)
	return control, state, errors.Join(controlErr, stateErr)
}

func (t *Task) OpenMeter() (usage, waiting *os.File, err error) {
	usage, usageErr := os.Open(os.DevNull)
	waiting, waitingErr := os.Open(os.DevNull)
	return usage, waiting, errors.Join(usageErr, waitingErr)
}

func (t *Task) Favour(bool) {}

func (t *Task) GPUExports(int) ([]*os.File, error) { return nil, errors.ErrUnsupported }

// Adopt changes Spec.
func (t *Task) Adopt(limits policy.Limits) error {
	t.Spec.Limits = limits
	return nil
}

func (t *Task) Hold() error {
	t.held.Store(true)
	return nil
}

// Held reports whether the task is frozen until its next Start.
func (t *Task) Held() bool { return t.held.Load() }

// WasAttached reports whether the task has ever had code under test.
func (t *Task) WasAttached() bool { return t.attached.Load() }

func (t *Task) Verify() error         { return t.VerifyErr }
func (t *Task) Done() <-chan struct{} { return t.done }

func (t *Task) Ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// Running reports whether the task has code under test, and is alive.
func (t *Task) Running() bool { return t.attached.Load() && !t.Ended() }

// has reports whether the task is running with an arena.
func (t *Task) has(arena *os.File) bool {
	info, err := arena.Stat()
	return err == nil && t.Running() && os.SameFile(info, t.arena)
}

// Removed reports whether Close has been called.
func (t *Task) Removed() bool { return t.removed.Load() }

func (t *Task) Stop() problem.Outcome {
	t.End(problem.Outcome{Status: 137, PeakMemory: 1 << 20})
	return t.outcome
}

func (t *Task) Close() problem.Outcome {
	t.removed.Store(true)
	return t.Stop()
}
