package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/policy"
)

// Snapshot is the memory and processes of a task under runsc. Any number of tasks of
// the same Shape may start from it. It goes with the session at the latest.
type Snapshot struct{ dir, origin string }

// Shape is equal for tasks that differ only in their workspace, their timeout and which CPUs they have. It does not cover Devices.
func (spec TaskSpec) Shape() [sha256.Size]byte {
	spec.Limits.Timeout = 0
	return sha256.Sum256(fmt.Appendf(nil, "%#v", []any{spec.Role, spec.Runtime, spec.Limits, len(spec.CPUs),
		spec.Root.Name, spec.Root.Dir, spec.Root.Parent, spec.Root.Mounts, spec.Root.Env, spec.Mounts, spec.Args, spec.Env}))
}

// CanSnapshot says why runsc cannot restore one snapshot into many tasks, or returns nil.
func CanSnapshot() error {
	path, err := FindRuntime(policy.Runsc)
	if err == nil && !runscFlags(path)("restore-spec-validation") {
		err = errors.New("this runsc is too old")
	}
	return err
}

// Snapshot saves a running task, which carries on unless there is an error. Nothing
// untrusted may have run in it, and it must have no file of its workspace open.
func (t *Task) Snapshot(ctx context.Context) (*Snapshot, error) {
	runtime, err := t.session.runtimeOptions(t.spec)
	if err != nil {
		return nil, err
	}
	dir, err := t.session.NewDir(nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, runtime.BinaryName, "--root", filepath.Join(runtime.Root, Namespace),
		"checkpoint", "--leave-running", "--compression=none", "--image-path", dir, t.id).CombinedOutput()
	if err != nil {
		line, _, _ := strings.Cut(string(out), "\n")
		return nil, errors.Join(fmt.Errorf("runsc checkpoint: %w: %s", err, line), os.RemoveAll(dir))
	}
	_ = t.session.Events.Record("task_snapshot", events.Fields{"task": t.id})
	return &Snapshot{dir, t.id}, nil
}

// Remove frees the snapshot before the session's end. It may be called on nil.
func (s *Snapshot) Remove() {
	if s != nil {
		_ = os.RemoveAll(s.dir)
	}
}
