package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Enclosure is the cgroups above a task, as far as this process can see them. Their limits, which
// are those of a pod, a Slurm job or a systemd unit, are shared with whatever else they hold.
type Enclosure struct {
	innermost map[string]string // by controller
	top       string            // the directory that holds every hierarchy
	unified   bool
}

// Enclosing returns what will enclose this process's tasks. It has no limits if they cannot be read.
func Enclosing() Enclosure {
	dirs, _ := dirsOf(os.Getpid())
	if Unified() { // where tasks lie beside their caller, and not under it
		dirs = parentsOf(dirs)
	}
	return Enclosure{dirs, root, Unified()}
}

// Enclosure returns what encloses the group.
func (g *Group) Enclosure() Enclosure { return Enclosure{parentsOf(g.dirs), root, Unified()} }

// parentsOf stops at the root, which in a container has the container's limits.
func parentsOf(dirs map[string]string) map[string]string {
	parents := map[string]string{}
	for controller, dir := range dirs {
		if dir != root {
			dir = filepath.Dir(dir)
		}
		parents[controller] = dir
	}
	return parents
}

// dirs returns a controller's directories, innermost first.
func (e Enclosure) dirs(controller string) (dirs []string) {
	for dir := e.innermost[controller]; strings.HasPrefix(dir, e.top); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// Room is what is left of one cgroup's limit.
type Room struct {
	Dir         string
	Limit, Free int64
}

// unlimited is below the number that v1 shows for no memory limit, and above any real one.
const unlimited = 1 << 60

// tightest returns the room of the cgroup that has the least, if any has a limit.
func (e Enclosure) tightest(controller, limitFile string, used func(dir string) int64) (least Room, limited bool) {
	for _, dir := range e.dirs(controller) {
		limit := readNumber(filepath.Join(dir, limitFile), "")
		if limit <= 0 || limit >= unlimited {
			continue
		}
		if free := max(limit-used(dir), 0); !limited || free < least.Free {
			least, limited = Room{dir, limit, free}, true
		}
	}
	return least, limited
}

// Memory returns the tightest limit, in bytes. Cached files count as free, since the kernel drops them first.
func (e Enclosure) Memory() (_ Room, limited bool) {
	limit, usage, prefix := "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
	if e.unified {
		limit, usage, prefix = "memory.max", "memory.current", ""
	}
	return e.tightest("memory", limit, func(dir string) int64 {
		stat := filepath.Join(dir, "memory.stat")
		cached := readNumber(stat, prefix+"active_file ") + readNumber(stat, prefix+"inactive_file ")
		return max(readNumber(filepath.Join(dir, usage), "")-cached, 0)
	})
}

// Pids returns the tightest limit on processes and threads.
func (e Enclosure) Pids() (_ Room, limited bool) {
	return e.tightest("pids", "pids.max", func(dir string) int64 { return readNumber(filepath.Join(dir, "pids.current"), "") })
}

// forksRefused counts those that the enclosing limits have refused. Only v2 on Linux 6.11 and later says.
func (e Enclosure) forksRefused() (total int64) {
	for _, dir := range e.dirs("pids") {
		total += readNumber(filepath.Join(dir, "pids.events.local"), "max ")
	}
	return total
}

// CPUs returns how many CPUs' worth of time the lowest quota allows, or 0 if there is none.
func (e Enclosure) CPUs() (least float64) {
	for _, dir := range e.dirs("cpu") {
		quota, period, _ := strings.Cut(readFile(filepath.Join(dir, "cpu.max")), " ")
		if !e.unified {
			quota, period = readFile(filepath.Join(dir, "cpu.cfs_quota_us")), readFile(filepath.Join(dir, "cpu.cfs_period_us"))
		}
		allowed, _ := strconv.ParseFloat(quota, 64) // no quota is "max", or -1
		per, _ := strconv.ParseFloat(period, 64)
		if allowed > 0 && per > 0 && (least == 0 || allowed/per < least) {
			least = allowed / per
		}
	}
	return least
}

// throttled returns for how long quotas have kept the enclosed tasks off a CPU, summed over CPUs.
func (e Enclosure) throttled() (total time.Duration) {
	key, unit := "throttled_time ", time.Nanosecond
	if e.unified {
		key, unit = "throttled_usec ", time.Microsecond
	}
	for _, dir := range e.dirs("cpu") {
		total += time.Duration(readNumber(filepath.Join(dir, "cpu.stat"), key)) * unit
	}
	return total
}
