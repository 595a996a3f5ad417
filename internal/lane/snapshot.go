package lane

import (
	"context"
	"sync"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// template is the snapshot that one side's gated workers on a bench start from. The first
// of them is saved at its gate, and the later ones are clones of it.
type template struct {
	mu       sync.Mutex
	shape    [32]byte
	snapshot *sandbox.Snapshot
}

// launch returns a worker at its gate.
func (tm *template) launch(ctx context.Context, t *Target, task sandbox.TaskSpec) (*worker, error) {
	tm.mu.Lock()
	if tm.snapshot == nil && t.usesSnapshots(ctx) {
		defer tm.mu.Unlock()
		return tm.launchAndSave(ctx, t, task)
	}
	clone := task
	if tm.shape == task.Shape() { // unless it has other paths masked
		clone.From = tm.snapshot
	}
	tm.mu.Unlock()

	w, cloneErr := launch(ctx, t.config.Sandbox, clone, true)
	if cloneErr == nil || clone.From == nil {
		return w, cloneErr
	}
	w, err := launch(ctx, t.config.Sandbox, task, true)
	if err == nil { // so the snapshot was at fault, and not the host
		t.giveUpSnapshots(ctx, cloneErr)
	}
	return w, err
}

func (tm *template) launchAndSave(ctx context.Context, t *Target, task sandbox.TaskSpec) (*worker, error) {
	w, err := launch(ctx, t.config.Sandbox, task, true)
	if err != nil {
		return nil, err
	}
	if tm.snapshot, err = w.task.Snapshot(ctx); err != nil {
		w.close()
		t.giveUpSnapshots(ctx, err)
		return launch(ctx, t.config.Sandbox, task, true)
	}
	tm.shape = task.Shape()
	return w, nil
}

func (t *Target) usesSnapshots(ctx context.Context) bool {
	if t.terms.Policy.Runtime != policy.Runsc {
		return false
	}
	t.snapshotsProbed.Do(func() {
		if err := t.config.Sandbox.CanSnapshot(); err != nil {
			t.giveUpSnapshots(ctx, err)
		}
	})
	return !t.coldStarts.Load()
}

func (t *Target) giveUpSnapshots(ctx context.Context, cause error) {
	if t.coldStarts.CompareAndSwap(false, true) && ctx.Err() == nil {
		t.pool.progress.Note("note: each worker imports torch itself, as it cannot start from a snapshot: %v", cause)
	}
}
