package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Move confines the group to cpus, and lets it use them all. Since Linux 6.2 a thread
// would otherwise keep, within them, an affinity that it inherited from a pinned helper.
func (g *Group) Move(cpus []int) error {
	var all unix.CPUSet
	all.Fill()
	err := write(g.dirs["cpuset"], "cpuset.cpus", FormatCPUs(cpus))
	if err == nil {
		err = setAffinity(&all, g.threads)
	}
	if err != nil {
		return unenforced("cpuset", err)
	}
	return nil
}

func (g *Group) threads() []string {
	name := "tasks"
	if Unified() {
		name = "cgroup.threads"
	}
	list, _ := os.ReadFile(filepath.Join(g.dirs["cpuset"], name)) // Move has just written beside it
	return strings.Fields(string(list))
}

// Pin keeps a process, and all that it starts from now on, on cpus.
func Pin(pid int, cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return setAffinity(&set, func() (ids []string) {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // if it has ended, it has no threads
		for _, entry := range entries {
			ids = append(ids, entry.Name())
		}
		return ids
	})
}

// setAffinity repeats until no thread is new, as one may have started from one not yet set.
func setAffinity(set *unix.CPUSet, threads func() []string) error {
	for done, before := map[string]bool{}, -1; len(done) > before; {
		before = len(done)
		for _, id := range threads() {
			if tid, err := strconv.Atoi(id); err == nil && tid > 0 && !done[id] {
				if err := unix.SchedSetaffinity(tid, set); err != nil && !errors.Is(err, unix.ESRCH) {
					return fmt.Errorf("set the CPUs of thread %d: %w", tid, err)
				}
				done[id] = true
			}
		}
	}
	return nil
}
