package sandbox

import (
	"fmt"

	"github.com/kbench-dev/kbench/internal/policy"
)

// Adopt gives a task that was made before its work was known the limits of that work. They
// may differ from those that it was made with only in the timeout, and in more memory.
func (t *Task) Adopt(limits policy.Limits) error {
	made := t.spec.Limits
	made.Timeout, made.Memory = limits.Timeout, max(made.Memory, limits.Memory)
	if made != limits {
		return fmt.Errorf("the %s task was made with other limits than %+v", t.spec.Role, limits)
	}
	if limits.Memory > t.spec.Limits.Memory {
		memory, _ := enforced(limits, t.spec.Runtime)
		if err := t.group.RaiseMemory(memory); err != nil {
			return err
		}
	}
	t.spec.Limits.Timeout, t.spec.Limits.Memory = limits.Timeout, limits.Memory
	return nil
}
