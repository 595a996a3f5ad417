package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// Meter reads how much of the CPU a task has had. It needs no access to the host but two open files.
type Meter struct {
	// Usage is a cgroup's cpuacct.usage or cpu.stat, and Waiting is a thread's schedstat.
	Usage, Waiting *os.File
	buffer         [128]byte
}

// Read returns the CPU time of all the task's threads, and how long its first has been runnable but kept
// waiting. Either is 0 where the kernel does not count it.
func (m *Meter) Read() (used, waited time.Duration) {
	if fields := m.fields(m.Usage); len(fields) == 1 {
		used = number(fields[0])
	} else if len(fields) > 1 && string(fields[0]) == "usage_usec" {
		used = number(fields[1]) * time.Microsecond
	}
	if fields := m.fields(m.Waiting); len(fields) > 1 {
		waited = number(fields[1])
	}
	return used, waited
}

func (m *Meter) fields(f *os.File) [][]byte {
	n, _ := f.ReadAt(m.buffer[:], 0) // the file of a task that has ended reads as empty
	return bytes.Fields(m.buffer[:n])
}

func number(text []byte) time.Duration {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return time.Duration(n)
}

// OpenMeter opens the files of a Meter, for the group and one of its processes. One that
// the kernel does not have is opened as empty. The caller closes them.
func (g *Group) OpenMeter(pid int) (usage, waiting *os.File, err error) {
	usagePath := os.DevNull
	if g.dirs["cpuacct"] != "" {
		usagePath = g.path("cpuacct.usage", "cpu.stat")
	}
	if usage, err = openOrEmpty(usagePath); err != nil {
		return nil, nil, err
	}
	if waiting, err = openOrEmpty(fmt.Sprintf("/proc/%d/schedstat", pid)); err != nil {
		return nil, nil, errors.Join(err, usage.Close())
	}
	return usage, waiting, nil
}

func openOrEmpty(name string) (*os.File, error) {
	f, err := os.Open(name)
	if errors.Is(err, os.ErrNotExist) {
		return os.Open(os.DevNull)
	}
	return f, err
}
