package lease

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kbench-dev/kbench/internal/events"
)

// Broker takes one process's leases: it says when they wait for another process, logs
// them, and spreads untimed work over the CPUs. It is safe for concurrent use.
type Broker struct {
	// Events, if set before the first lease, is told of each.
	Events *events.Log

	queue  Queue
	status func(format string, args ...any)
	serial atomic.Int64

	mu      sync.Mutex
	untimed []int
	users   map[int]int // this process's untimed work, by CPU
	first   int         // among equally used CPUs, the index in untimed of the one to take
}

// NewBroker shares out untimed until SetUntimed. status is told of each wait for another process.
func NewBroker(queue Queue, untimed []int, status func(format string, args ...any)) *Broker {
	// The process's id makes several processes start on different CPUs.
	return &Broker{queue: queue, status: status, untimed: untimed, users: map[int]int{}, first: os.Getpid()}
}

// SetUntimed chooses the CPUs that Share gives out from now on.
func (b *Broker) SetUntimed(cpus []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.untimed = cpus
}

// UntimedCPUs returns the most CPUs that Share can give.
func (b *Broker) UntimedCPUs() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.untimed)
}

// Share leases up to n CPUs for untimed work, alongside any other such work.
func (b *Broker) Share(ctx context.Context, n int, purpose string) (cpus []int, release func(), err error) {
	cpus = b.takeLeastUsed(n)
	held, err := b.Acquire(ctx, Request{Resources: CPUResources(cpus), Purpose: purpose})
	if err != nil {
		b.giveBack(cpus)
		return nil, nil, err
	}
	return cpus, func() {
		held.Release()
		b.giveBack(cpus)
	}, nil
}

func (b *Broker) takeLeastUsed(n int) []int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.first = (b.first + n) % len(b.untimed)
	cpus := slices.Concat(b.untimed[b.first:], b.untimed[:b.first])
	slices.SortStableFunc(cpus, func(x, y int) int { return b.users[x] - b.users[y] })
	cpus = cpus[:min(n, len(cpus))]
	for _, cpu := range cpus {
		b.users[cpu]++
	}
	return cpus
}

func (b *Broker) giveBack(cpus []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, cpu := range cpus {
		b.users[cpu]--
	}
}

// Acquire waits for r's turn.
func (b *Broker) Acquire(ctx context.Context, r Request) (*Lease, error) {
	asked := time.Now()
	held, err := b.queue.Acquire(ctx, r, func(ahead []Request) {
		ahead = slices.DeleteFunc(ahead, func(other Request) bool { return other.PID == os.Getpid() })
		if len(ahead) > 0 {
			b.status("waiting for %s: process %d is %s%s", r.Describe(), ahead[0].PID, ahead[0].Purpose, andMore(len(ahead)-1))
		}
	})
	if err != nil {
		return nil, err
	}
	id, granted := fmt.Sprintf("%d-%d", os.Getpid(), b.serial.Add(1)), time.Now()
	// The log keeps a failure to record, and reports it when it closes.
	_ = b.Events.Record("lease_acquired", events.Fields{
		"lease": id, "resources": r.Resources, "exclusive": r.Exclusive, "purpose": r.Purpose, "waited_ns": granted.Sub(asked),
	})
	released := count(r, granted.Sub(asked))
	stopCharging := charge(ctx, r)
	held.OnRelease = func() {
		stopCharging()
		released()
		_ = b.Events.Record("lease_released", events.Fields{"lease": id, "resources": r.Resources, "held_ns": time.Since(granted)})
	}
	return held, nil
}

// List returns every process's requests, oldest first.
func (b *Broker) List(ctx context.Context) ([]Request, error) { return b.queue.List(ctx) }

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", and %d more in the queue", n)
}
