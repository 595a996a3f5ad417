// Package gpu finds NVIDIA GPUs, watches them while they are leased, and puts
// exactly one into a task. It only observes: it changes no setting of any GPU.
package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Device is one GPU.
type Device struct {
	Index  int // NVML's, which may change at a reboot
	Minor  int // of /dev/nvidiaN
	UUID   string
	Name   string
	Driver string
	Arch   string // compute capability, as in "90"
	Memory int64  // bytes that programs can have, or 0 if the driver does not say
	// Unusable says why no timing on it could be believed, or is nil.
	Unusable error
	// Allowed must be set before the device is first used.
	Allowed Allowance

	sensor
	admitted atomic.Pointer[admission]
}

// sensor is what NVML tells about a device.
type sensor interface {
	// Read returns an error only if the device has failed.
	Read() (State, error)
	// listen starts collecting events. Each call of next returns those since the last.
	listen() (next func() []event, stop func())
}

// State is a GPU at one moment. What the driver does not report is nil or empty.
type State struct {
	Compute, MPS, Graphics []int // processes
	// OtherBytes is memory in use, less that of the driver and of graphics processes.
	OtherBytes uint64
	// OtherBytesUnsure means that OtherBytes may be high with no compute process on the GPU.
	OtherBytesUnsure            bool
	Utilization                 *int
	SMClock, MemoryClock, Heat  *int
	Slowed                      bool   // by heat or by the hardware's brake, not by the routine power cap
	SlowedNs, UncorrectedErrors uint64 // counters
}

type event struct {
	xid   uint64 // 0 for an event that is no XID
	fatal string // what it says about the device, if that has failed
}

// Resource names the device in a lease.
func (d *Device) Resource() string { return d.UUID }

func (d *Device) String() string { return fmt.Sprintf("GPU %d (%s)", d.Index, d.Name) }

// Select returns the devices that a list of indices and UUIDs names, or all of them
// for nil. A UUID may be shortened, as in CUDA_VISIBLE_DEVICES.
func Select(all []*Device, wanted []string) (chosen []*Device, err error) {
	for _, name := range wanted {
		if strings.HasPrefix(name, "MIG-") {
			return nil, errMIG(name)
		}
		if name == "void" || strings.HasPrefix(name, "/") {
			return nil, fault.Host("run `kbench gpu --uuids` in a container that is not privileged, and pass that to --gpus",
				"%q is no GPU: it is what NVIDIA_VISIBLE_DEVICES holds where a cluster hands out GPUs through CDI or volumes", name)
		}
		matches := slices.DeleteFunc(slices.Clone(all), func(d *Device) bool {
			return name != strconv.Itoa(d.Index) && (!strings.HasPrefix(name, "GPU-") || !strings.HasPrefix(d.UUID, name))
		})
		if len(matches) != 1 {
			return nil, fault.Host("`kbench gpu` lists them; check --gpus and CUDA_VISIBLE_DEVICES", "%q names %d of this host's %d GPUs", name, len(matches), len(all))
		}
		if !slices.Contains(chosen, matches[0]) {
			chosen = append(chosen, matches[0])
		}
	}
	switch {
	case wanted == nil:
		return all, nil
	case len(chosen) == 0:
		return nil, fault.Host("unset CUDA_VISIBLE_DEVICES, or pass --gpus", "the list of GPUs to use is empty")
	}
	return chosen, nil
}

func errMIG(what string) error {
	return fault.Host("use a whole GPU, with MIG off", "%s is partitioned with MIG, whose instances kbench cannot lease or watch", what)
}
