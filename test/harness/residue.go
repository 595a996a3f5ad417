package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Sessions returns the ids of this installation's sessions, live or dead.
func (h *Host) Sessions() []string {
	ids, _ := filepath.Glob(filepath.Join(h.StateDir(), "run/sessions/*.lock"))
	for i, path := range ids {
		ids[i] = strings.TrimSuffix(filepath.Base(path), ".lock")
	}
	return ids
}

// Processes returns this installation's helpers whose command line holds word: the
// daemon, guards, shims and gVisor.
func (h *Host) Processes(word string) []int {
	var pids []int
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path)
		if strings.Contains(string(line), h.StateDir()+"/") && strings.Contains(string(line), word) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Tasks returns the processes of this installation's tasks that have a role.
func (h *Host) Tasks(role string) []int {
	var pids []int
	for _, session := range h.Sessions() {
		for _, dir := range cgroup.Find(session) {
			procs, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
			for field := range strings.FieldsSeq(string(procs)) {
				if pid, _ := strconv.Atoi(field); strings.HasSuffix(dir, role) && !slices.Contains(pids, pid) {
					pids = append(pids, pid)
				}
			}
		}
	}
	return pids
}

// Residue describes whatever is left of finished runs, apart from the idle daemon.
func (h *Host) Residue() error {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(h.StateDir()))
	var points []string
	for _, m := range mounts {
		points = append(points, m.Mountpoint)
	}
	groups := h.Cgroups()
	idle := h.Processes("__daemon")
	helpers := slices.DeleteFunc(h.Processes(""), func(pid int) bool { return slices.Contains(idle, pid) })
	var state []string
	for _, pattern := range []string{"sessions/*", "runc/kbench/*", "runsc/kbench/*.state", "containerd/*.task/kbench/*"} {
		paths, _ := filepath.Glob(filepath.Join(h.StateDir(), "run", pattern))
		state = append(state, paths...)
	}
	return errors.Join(err, none("mount", points), none("cgroup", groups), none("process", helpers), none("state", state))
}

func none[T any](what string, found []T) error {
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("left behind: %s %v", what, found)
}

// Footprint returns a process's resident memory in bytes, and its open descriptors.
func Footprint(pid int) (memory int64, descriptors int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if _, rest, ok := strings.Cut(string(status), "RssAnon:"); ok {
		memory, _ = strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
	}
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return memory << 10, len(open)
}

// Cgroups returns the directories of all that this host's kbench processes have made.
func (h *Host) Cgroups() []string {
	return cgroup.Find(sandbox.Prefix(daemon.Dirs{Run: filepath.Join(h.StateDir(), "run")}))
}
