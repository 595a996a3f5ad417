package sandbox

import (
	"fmt"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
)

// Pause freezes a running task until Resume. Unlike Hold, it returns only once the kernel confirms that.
func (t *Task) Pause() error {
	control, state, err := t.OpenFreezer()
	if err != nil {
		return err
	}
	defer control.Close()
	defer state.Close()
	freezer, err := cgroup.NewFreezer(control, state)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(cleanupTimeout); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		// On cgroup v1, a thread that was being created can miss the request, so it is repeated.
		if err := freezer.Freeze(); err != nil {
			return err
		}
		if frozen, err := freezer.Frozen(); frozen || err != nil {
			return err
		}
	}
	return fmt.Errorf("the %s task could not be frozen within %s", t.spec.Role, cleanupTimeout)
}

// Resume undoes Pause.
func (t *Task) Resume() error { return t.group.SetFrozen(false) }
