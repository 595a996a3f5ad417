// Package cgroup reads and drives the cgroup that a runtime made for a task, on
// v1 and v2 alike. It works without containerd, so it can stop a task whatever
// else has died.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/fault"
)

const root = "/sys/fs/cgroup"

var controllers = []string{"memory", "pids", "cpuset", "freezer"}

// Unified reports whether the host has cgroup v2 alone.
var Unified = sync.OnceValue(func() bool {
	var stat unix.Statfs_t
	return unix.Statfs(root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
})

// CanLimitSwap reports whether a memory limit can cover swap too.
func CanLimitSwap() bool {
	_, err := os.Stat(root + "/memory/memory.memsw.limit_in_bytes")
	return Unified() || err == nil
}

var hierarchies = sync.OnceValues(func() ([]*mountinfo.Info, error) {
	return mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))
})

// membership maps each controller of a process to its path. The v2 path is under "".
func membership(pid int) (map[string]string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	paths := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	return paths, err
}

// Group is one task's cgroup.
type Group struct {
	dirs map[string]string // by controller
	// refusedBefore is how many forks the enclosing limits had refused at the last Mark.
	refusedBefore int64
}

// Of returns the cgroup of a process, which must be called name in every controller that limits it.
func Of(pid int, name string) (*Group, error) {
	dirs, err := dirsOf(pid)
	if err != nil {
		return nil, err
	}
	for _, controller := range controllers {
		if filepath.Base(dirs[controller]) != name {
			return nil, unenforced(controller, errors.New("the task is not in a cgroup of its own"))
		}
	}
	if filepath.Base(dirs["cpuacct"]) != name {
		delete(dirs, "cpuacct") // it counts others' time too
	}
	return &Group{dirs: dirs}, nil
}

// dirsOf returns a process's directory in each controller that is mounted.
func dirsOf(pid int) (map[string]string, error) {
	paths, err := membership(pid)
	if err != nil {
		return nil, err
	}
	mounts, err := hierarchies()
	if err != nil {
		return nil, err
	}
	dirs := map[string]string{}
	for _, controller := range slices.Concat(controllers, []string{"cpu", "cpuacct"}) {
		if Unified() {
			dirs[controller] = filepath.Join(root, paths[""])
		}
		for _, m := range mounts {
			if strings.HasPrefix(m.Mountpoint, root) && slices.Contains(strings.Split(m.VFSOptions, ","), controller) {
				dirs[controller] = filepath.Join(m.Mountpoint, strings.TrimPrefix(paths[controller], m.Root))
			}
		}
	}
	return dirs, nil
}

func unenforced(controller string, cause error) error {
	return fault.Host("enable the "+controller+" cgroup controller; in a container, make /sys/fs/cgroup writable and delegate it",
		"cannot enforce %s limits: %w", controller, cause)
}

func (g *Group) path(v1, v2 string) string {
	controller, _, _ := strings.Cut(v1, ".")
	if Unified() {
		return filepath.Join(g.dirs[controller], v2)
	}
	return filepath.Join(g.dirs[controller], v1)
}

func (g *Group) read(v1, v2 string) string { return readFile(g.path(v1, v2)) }

func (g *Group) number(v1, v2, key string) int64 { return readNumber(g.path(v1, v2), key) }

func readFile(path string) string {
	text, _ := os.ReadFile(path) // a missing file reads as no limit and no count
	return strings.TrimSpace(string(text))
}

// readNumber reads a file that holds one number, or the line of key in a file of several. "max" reads as 0.
func readNumber(path, key string) int64 {
	for line := range strings.Lines(readFile(path)) {
		if value, ok := strings.CutPrefix(line, key); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}

// Verify checks that the kernel holds the limits which the runtime was asked to set.
func (g *Group) Verify(memory, pids int64, cpus []int) error {
	if got := g.number("memory.limit_in_bytes", "memory.max", ""); got <= 0 || got > memory {
		return unenforced("memory", fmt.Errorf("asked for %d bytes, found %d", memory, got))
	}
	if got := g.number("pids.max", "pids.max", ""); got != pids {
		return unenforced("pids", fmt.Errorf("asked for %d, found %d", pids, got))
	}
	got := g.read("cpuset.effective_cpus", "cpuset.cpus.effective")
	if !slices.Equal(ParseCPUs(got), slices.Sorted(slices.Values(cpus))) {
		return unenforced("cpuset", fmt.Errorf("asked for CPUs %s, found %q", FormatCPUs(cpus), got))
	}
	return nil
}

// Kill sends SIGKILL to every process in the group, frozen or not.
func (g *Group) Kill() { kill(g.dirs["freezer"]) }

func kill(dir string) {
	if write(dir, "cgroup.kill", "1") == nil {
		return
	}
	// Freezing stops forks and keeps the listed ids from being reused. On v1 a
	// frozen process dies only once it is thawed.
	_ = write(dir, "freezer.state", "FROZEN")
	_ = write(dir, "cgroup.freeze", "1")
	procs, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(procs)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 1 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	_ = write(dir, "freezer.state", "THAWED")
	_ = write(dir, "cgroup.freeze", "0")
}

func write(dir, name, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value)
	return err
}

// Find returns every cgroup directory whose name starts with prefix, children first.
func Find(prefix string) []string {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			dirs = append(dirs, path)
		}
		return nil // cgroups come and go during the walk
	})
	slices.Reverse(dirs)
	return dirs
}

// KillAll kills the processes in each of dirs.
func KillAll(dirs []string) {
	for _, dir := range dirs {
		kill(dir)
	}
}

// FormatCPUs writes a list of CPUs as the kernel reads it.
func FormatCPUs(cpus []int) string {
	parts := make([]string, len(cpus))
	for i, cpu := range cpus {
		parts[i] = strconv.Itoa(cpu)
	}
	return strings.Join(parts, ",")
}

// ParseCPUs reads a list such as "0-3,8". It skips what is malformed.
func ParseCPUs(list string) []int {
	var cpus []int
	for part := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		from, to, isRange := strings.Cut(part, "-")
		first, err := strconv.Atoi(from)
		last := first
		if isRange && err == nil {
			last, err = strconv.Atoi(to)
		}
		for cpu := first; err == nil && cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// Version returns "v1" or "v2".
func Version() string {
	if Unified() {
		return "v2"
	}
	return "v1"
}
