package verifier

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/cgroup"
)

// peer is the verifier's hold on a worker's task. Its methods run on the clock, so
// they allocate nothing.
type peer interface {
	// Thaw lets the task run.
	Thaw() error
	// Freeze asks the task to stop. It may be repeated.
	Freeze() error
	// Frozen reports whether every thread of the task has stopped.
	Frozen() (bool, error)
	// Gone reports whether the task has ended, and waits up to wait for that.
	Gone(wait time.Duration) bool
	// Usage is cgroup.Meter's reading. It is the one method that never runs on the clock.
	Usage() (used, waited time.Duration)
}

// cgroupPeer holds a task by its cgroup's freezer.
type cgroupPeer struct {
	freezer *cgroup.Freezer
	alive   [1]unix.PollFd
	meter   cgroup.Meter
}

// newCgroupPeer uses the worker's files, which must stay open.
func newCgroupPeer(files Worker) (peer, error) {
	freezer, err := cgroup.NewFreezer(files.FreezerControl, files.FreezerState)
	if err != nil {
		return nil, err
	}
	return &cgroupPeer{
		freezer: freezer, alive: [1]unix.PollFd{{Fd: int32(files.Alive.Fd())}},
		meter: cgroup.Meter{Usage: files.Usage, Waiting: files.Waiting},
	}, nil
}

func (p *cgroupPeer) Thaw() error           { return p.freezer.Thaw() }
func (p *cgroupPeer) Freeze() error         { return p.freezer.Freeze() }
func (p *cgroupPeer) Frozen() (bool, error) { return p.freezer.Frozen() }

func (p *cgroupPeer) Usage() (used, waited time.Duration) { return p.meter.Read() }

func (p *cgroupPeer) Gone(wait time.Duration) bool {
	ready, _ := unix.Poll(p.alive[:], int(wait.Milliseconds())) // if it is interrupted, the next call tells
	return ready > 0
}
