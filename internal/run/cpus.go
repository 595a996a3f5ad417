package run

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/lease"
)

// pin keeps this process and its helpers off the timed CPUs, if there are others.
func (h *host) pin() {
	if !h.pinned {
		return
	}
	if err := cmp.Or(cgroup.Pin(os.Getpid(), h.untimed), h.session.KeepHelpersOn(h.untimed)); err != nil {
		h.Progress.Note("warning: containerd's helpers may run on the timed CPUs, which adds noise: %v", err)
	}
}

func (h *host) unpin() {
	if h.pinned {
		_ = cgroup.Pin(os.Getpid(), lease.Threads(h.cores)) // if it fails, the process merely has fewer CPUs
	}
}

// cpuLoad counts this process's untimed work on each CPU.
type cpuLoad struct {
	mu    sync.Mutex
	users map[int]int
	turn  int
}

// take returns the n least used of all, and how to give them back.
func (l *cpuLoad) take(all []int, n int) (cpus []int, done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users == nil {
		l.users, l.turn = map[int]int{}, os.Getpid() // so that several processes start on different CPUs
	}
	l.turn = (l.turn + n) % len(all)
	cpus = slices.Concat(all[l.turn:], all[:l.turn])
	slices.SortStableFunc(cpus, func(a, b int) int { return l.users[a] - l.users[b] })
	cpus = cpus[:min(n, len(cpus))]
	count := func(change int) {
		for _, cpu := range cpus {
			l.users[cpu] += change
		}
	}
	count(1)
	return cpus, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		count(-1)
	}
}

// share leases up to n CPUs for untimed work, alongside any other such work.
func (h *host) share(ctx context.Context, n int, purpose string) (cpus []int, release func(), err error) {
	cpus, done := h.load.take(h.untimed, n)
	held, err := h.acquire(ctx, lease.Request{Resources: lease.CPUResources(cpus), Purpose: purpose})
	if err != nil {
		done()
		return nil, nil, err
	}
	return cpus, func() {
		held.Release()
		done()
	}, nil
}

// acquire says so when it waits for another process, and logs the lease.
func (h *host) acquire(ctx context.Context, r lease.Request) (*lease.Lease, error) {
	asked := time.Now()
	held, err := lease.Host.Acquire(ctx, r, func(ahead []lease.Request) {
		ahead = slices.DeleteFunc(ahead, func(other lease.Request) bool { return other.PID == os.Getpid() })
		if len(ahead) > 0 {
			h.Progress.Status("waiting for %s: process %d is %s%s", r.Describe(), ahead[0].PID, ahead[0].Purpose, andMore(len(ahead)-1))
		}
	})
	if err != nil {
		return nil, err
	}
	// The log keeps a failure to record, and close reports it.
	id, granted := fmt.Sprintf("%d-%d", os.Getpid(), h.leases.Add(1)), time.Now()
	_ = h.events.Record("lease_acquired", events.Fields{
		"lease": id, "resources": r.Resources, "exclusive": r.Exclusive, "purpose": r.Purpose, "waited_ns": granted.Sub(asked),
	})
	held.OnRelease = func() {
		_ = h.events.Record("lease_released", events.Fields{"lease": id, "resources": r.Resources, "held_ns": time.Since(granted)})
	}
	return held, nil
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", and %d more in the queue", n)
}
