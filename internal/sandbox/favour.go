package sandbox

import (
	"os"
	"sync"

	"github.com/kbench-dev/kbench/internal/cgroup"
)

// favours counts a session's favoured tasks. Their parent is favoured while there are any.
type favours struct {
	mu    sync.Mutex
	tasks map[*Task]bool
}

// Favour puts the task before whatever else wants its CPUs, or ends that. Whoever begins it must end it.
func (t *Task) Favour(on bool) {
	f := &t.session.favours
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tasks[t] == on {
		return
	}
	if f.tasks == nil {
		f.tasks = map[*Task]bool{}
	}
	if on {
		f.tasks[t] = true
	} else {
		delete(f.tasks, t)
	}
	t.group.Favour(on)
	cgroup.FavourParent(t.session.cgroups, len(f.tasks) > 0)
}

// OpenMeter returns the files from which the verifier reads how much of the CPU the task has had.
func (t *Task) OpenMeter() (usage, waiting *os.File, err error) {
	return t.group.OpenMeter(int(t.task.Pid()))
}
