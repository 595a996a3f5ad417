package cgroup

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// CPUTimes says where the time of a group's CPUs has gone. Only the difference between two readings means anything.
type CPUTimes struct {
	Own time.Duration // to the group
	// Withheld went to other processes or to other virtual machines, or was forbidden by an enclosing quota.
	Withheld time.Duration
}

// CPUTimes reads those of the group, which is confined to cpus. Both are 0 on a host that does not count the group's.
func (g *Group) CPUTimes(cpus []int) CPUTimes {
	if g.dirs["cpuacct"] == "" {
		return CPUTimes{}
	}
	key, unit := "", time.Nanosecond
	if Unified() {
		key, unit = "usage_usec ", time.Microsecond
	}
	own := time.Duration(g.number("cpuacct.usage", "cpu.stat", key)) * unit
	return CPUTimes{Own: own, Withheld: busyTime(readFile("/proc/stat"), cpus) - own + g.Enclosure().throttled()}
}

// busyTime adds up the time for which some CPUs were not idle, from the text of /proc/stat.
func busyTime(stat string, cpus []int) (total time.Duration) {
	const tick = 10 * time.Millisecond
	busyColumns := []int{1, 2, 3, 6, 7, 8} // user, nice, system, irq, softirq and steal
	for line := range strings.Lines(stat) {
		if !strings.HasPrefix(line, "cpu") {
			break
		}
		fields := strings.Fields(line)
		if cpu, err := strconv.Atoi(fields[0][len("cpu"):]); err != nil || !slices.Contains(cpus, cpu) || len(fields) < 9 {
			continue
		}
		for _, column := range busyColumns {
			ticks, _ := strconv.ParseInt(fields[column], 10, 64)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// Runnable counts the group's threads that are on a CPU or waiting for one, up to most.
func (g *Group) Runnable(most int) (n int) {
	for _, id := range g.threads() {
		stat := readFile(filepath.Join("/proc", id, "task", id, "stat"))
		// The state follows the thread's name, which is in parentheses and may hold anything.
		if strings.HasPrefix(stat[strings.LastIndexByte(stat, ')')+1:], " R") {
			n++
		}
		if n == most {
			break
		}
	}
	return n
}
