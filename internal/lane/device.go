package lane

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

const (
	idlePatience    = 5 * time.Second
	vacancyPatience = time.Second
	// eventDelay is how long the driver may take to report a fault after its process has died.
	eventDelay = 150 * time.Millisecond
)

// device is what a lane has besides its CPUs.
type device interface {
	// resources names it in a lease.
	resources() []string
	// keepsReference reports whether a reference may live on between leases.
	keepsReference() bool
	// demand ranks it by how much other processes want it, given the host's queue of leases.
	demand(queue []lease.Request) int
	// failure returns nil unless it can no longer be used.
	failure() *failure
	// watch runs work under the lane's lease, notes the device in r, and weighs what it saw against work's setback.
	watch(ctx context.Context, in Sandbox, r *report.Record, work func() *blame.Setback) *blame.Setback
}

type failure struct {
	setback *blame.Setback
	at      time.Time
}

// cpuOnly is the device of a lane with no GPU.
type cpuOnly struct{}

func (cpuOnly) resources() []string        { return nil }
func (cpuOnly) keepsReference() bool       { return true }
func (cpuOnly) demand([]lease.Request) int { return 0 }
func (cpuOnly) failure() *failure          { return nil }

func (cpuOnly) watch(_ context.Context, _ Sandbox, _ *report.Record, work func() *blame.Setback) *blame.Setback {
	return work()
}

// Driver is what lanes ask about a GPU. gpu.Device documents the methods.
type Driver interface {
	Resource() string
	Occupied() bool
	MemoryInUse() int64
	AwaitIdle(ctx context.Context, patience time.Duration) *gpu.Trouble
	Watch(ours func(pid int) bool) (stop func() gpu.Observation)
}

// GPU is one that can be timed on.
type GPU struct {
	Index  int
	Arch   string     // compute capability, as in "90"
	Memory int64      // bytes, or 0 if unknown
	Names  report.GPU // with no readings
	Driver Driver
	// Admit returns what gives the GPU to a task under a runtime, or says why nothing can.
	Admit func(ctx context.Context, runtime string) (sandbox.Devices, error)

	failed atomic.Pointer[failure]
}

func (g *GPU) resources() []string { return []string{g.Driver.Resource()} }
func (g *GPU) failure() *failure   { return g.failed.Load() }

// keepsReference is false, as the next holder of the lease must find no context on the GPU.
func (g *GPU) keepsReference() bool { return false }

func (g *GPU) demand(queue []lease.Request) (wanting int) {
	for _, r := range queue {
		if slices.Contains(r.Resources, g.Driver.Resource()) {
			wanting++
		}
	}
	if wanting == 0 && g.Driver.Occupied() { // by a program that will not queue
		return len(queue) + 1
	}
	return wanting
}

func (g *GPU) watch(ctx context.Context, in Sandbox, r *report.Record, work func() *blame.Setback) *blame.Setback {
	r.GPU = new(g.Names)
	in.CollectDead(ctx) // if a dead holder's tasks stay, the GPU is not idle
	if trouble := g.Driver.AwaitIdle(ctx, idlePatience); trouble != nil {
		return g.weigh(trouble, blame.Alone, nil)
	}
	company := blame.Alone // the watch's until it is stopped
	stop := g.Driver.Watch(func(pid int) bool {
		ours := in.Owns(pid)
		if !ours {
			company = blame.Intruder
		}
		return ours
	})
	s := work()
	if s != nil && ctx.Err() == nil {
		time.Sleep(eventDelay)
	}
	seen := stop()
	r.GPU.SMClockMHz, r.GPU.MemoryClockMHz, r.GPU.TemperatureC = seen.SMClock, seen.MemoryClock, seen.Heat
	if seen.Desktop || seen.Excused != "" {
		company = max(company, blame.Desktop)
		r.Warn("this GPU also draws a screen, which adds noise")
	}
	r.Warn(seen.Excused)
	if seen.Trouble != nil {
		return g.weigh(seen.Trouble, company, s)
	}
	return s
}

// awaitVacant reports whether the driver soon counts no process on the GPU.
func (g *GPU) awaitVacant() bool {
	for deadline := time.Now().Add(vacancyPatience); g.Driver.Occupied(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (g *GPU) weigh(trouble *gpu.Trouble, company blame.Company, shown *blame.Setback) *blame.Setback {
	s := blame.OfGPU(trouble, company, shown)
	if s.Reason == report.GPUFailed {
		g.failed.Store(&failure{s, time.Now()})
	}
	return s
}
