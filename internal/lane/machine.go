package lane

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/hostinfo"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Machine is the hardware that lanes are made of.
type Machine interface {
	// Cores returns those that can time, best first.
	Cores() ([]lease.Core, error)
	// GPUs returns at least one, or says why there is none.
	GPUs() ([]*GPU, error)
	// FreeMemory and CPUQuota take the enclosing cgroups into account. A quota of 0 is none.
	FreeMemory() int64
	CPUQuota() float64
}

// ThisMachine is the real one.
type ThisMachine struct {
	Wanted   []string // the indices or UUIDs of GPUs; nil for all
	Allowed  GPUAllowance
	Progress *report.Progress
}

func (ThisMachine) Cores() ([]lease.Core, error) {
	if _, err := sandbox.FindRuntime(policy.Runc); err != nil { // no core can time without the verifier's runtime
		return nil, err
	}
	return lease.Cores()
}

func (ThisMachine) FreeMemory() int64 {
	free := hostinfo.Memory("MemAvailable")
	if room, limited := cgroup.Enclosing().Memory(); limited {
		return min(free, room.Free)
	}
	return free
}

func (ThisMachine) CPUQuota() float64 { return cgroup.Enclosing().CPUs() }

func (m ThisMachine) GPUs() (usable []*GPU, err error) {
	all, err := gpu.Find()
	if err == nil {
		all, err = gpu.Select(all, m.Wanted)
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(all, func(d *gpu.Device) bool { return d.Unusable == nil }) {
		return nil, all[0].Unusable
	}
	for _, d := range all {
		if d.Unusable != nil {
			m.Progress.Note("warning: skipping a GPU: %s", fault.Describe(d.Unusable))
			continue
		}
		d.Allowed = m.Allowed
		usable = append(usable, &GPU{
			Index: d.Index, Arch: d.Arch, Memory: d.Memory, Names: report.GPU{Name: d.Name, UUID: d.UUID, Driver: d.Driver}, Driver: d,
			Admit: func(ctx context.Context, runtime string) (sandbox.Devices, error) { return admit(ctx, d, runtime) },
		})
	}
	return usable, nil
}

func admit(ctx context.Context, d *gpu.Device, runtime string) (sandbox.Devices, error) {
	if runtime == policy.Runsc {
		runsc, err := sandbox.FindRuntime(runtime)
		if err != nil {
			return nil, err
		}
		if err := d.CheckRunsc(ctx, runsc); err != nil {
			return nil, err
		}
	}
	return d.Inject(ctx, cmp.Or(os.Getenv("KBENCH_DRIVER_ROOT"), "/"))
}

// GPUAllowance is what a GPU may have going on, and still be timed on.
type GPUAllowance = gpu.Allowance
