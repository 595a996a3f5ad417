package fake

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/lane"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Machine is a lane.Machine.
type Machine struct {
	CPUs    int // each a core of its own
	Memory  int64
	Quota   float64
	Devices []*GPU
}

// WithGPUs adds n, whose UUIDs are GPU-0 and so on.
func (m Machine) WithGPUs(n int) Machine {
	for i := range n {
		m.Devices = append(m.Devices, &GPU{uuid: fmt.Sprint("GPU-", i)})
	}
	return m
}

func (m Machine) FreeMemory() int64 { return m.Memory }

func (m Machine) CPUQuota() float64 { return m.Quota }

func (m Machine) Cores() (cores []lease.Core, err error) {
	for cpu := m.CPUs - 1; cpu >= 0; cpu-- {
		cores = append(cores, lease.Core{cpu})
	}
	return cores, nil
}

func (m Machine) GPUs() (gpus []*lane.GPU, err error) {
	if len(m.Devices) == 0 {
		return nil, fault.Host("install one", "no GPU was found")
	}
	for i, d := range m.Devices {
		gpus = append(gpus, &lane.GPU{
			Index: i, Arch: "90", Memory: GPUMemory, Names: report.GPU{Name: "Fake", UUID: d.uuid}, Driver: d,
			Admit: func(context.Context, string) (sandbox.Devices, error) { return d.give, nil },
		})
	}
	return gpus, nil
}

// give stands for the option that gives a task the GPU.
func (g *GPU) give(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
	s.Hostname = g.uuid
	return nil
}

// GPUOf returns the UUID of the GPU that a task was given, or "".
func GPUOf(t *Task) string {
	var s oci.Spec
	if t.Spec.Devices != nil {
		_ = t.Spec.Devices(context.Background(), nil, nil, &s) // give cannot fail
	}
	return s.Hostname
}

// GPUMemory is what each GPU has.
const GPUMemory = 16 << 30

// GPU is a lane.Driver.
type GPU struct {
	// Foreign is set while a program that takes no lease is on it.
	Foreign atomic.Bool
	// InUse is the memory that it reports.
	InUse atomic.Int64
	// Contexts, if set, counts those of verifiers.
	Contexts *atomic.Int64
	// OnLeaseEnd, if set, is called as each watch ends.
	OnLeaseEnd func()

	uuid    string
	trouble atomic.Pointer[gpu.Trouble]
}

// Cause makes the present watch, or else the next, see trouble.
func (g *GPU) Cause(kind gpu.Kind, message string) {
	g.trouble.Store(&gpu.Trouble{Kind: kind, Message: message})
}

func (g *GPU) MemoryInUse() int64 { return g.InUse.Load() }
func (g *GPU) Resource() string   { return g.uuid }
func (g *GPU) Occupied() bool     { return g.Foreign.Load() || g.Contexts != nil && g.Contexts.Load() > 0 }

func (g *GPU) AwaitIdle(context.Context, time.Duration) *gpu.Trouble {
	if g.Occupied() {
		return &gpu.Trouble{Kind: gpu.Disturbed, Message: "is in use"}
	}
	return nil
}

func (g *GPU) Watch(func(pid int) bool) (stop func() gpu.Observation) {
	return func() gpu.Observation {
		if g.OnLeaseEnd != nil {
			g.OnLeaseEnd()
		}
		return gpu.Observation{Trouble: g.trouble.Swap(nil), SMClock: new(1500)}
	}
}
