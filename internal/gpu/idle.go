package gpu

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
)

// An idle GPU that drives a desktop is below these.
const (
	idleBytes       = 256 << 20
	idleUtilization = 10
)

// Allowance lifts parts of the test that a GPU is idle. The zero value lifts none.
type Allowance struct {
	Processes bool // those that are there before a timing, with their memory
	Memory    bool
	Load      bool
}

// AllowanceWords are the names of an Allowance's fields.
var AllowanceWords = []string{"processes", "memory", "load"}

// ParseAllowance reads AllowanceWords with commas between them.
func ParseAllowance(list string) (a Allowance, err error) {
	for _, word := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		switch word {
		case "processes":
			a.Processes = true
		case "memory":
			a.Memory = true
		case "load":
			a.Load = true
		default:
			return a, fault.Usage("use any of "+strings.Join(AllowanceWords, ", ")+", with commas", "unknown value %q for --gpu-allow", word)
		}
	}
	return a, nil
}

// computing returns the compute processes that do not also draw. A desktop has some that do both.
func (s State) computing() []int {
	return slices.DeleteFunc(slices.Clone(s.Compute), func(pid int) bool { return slices.Contains(s.Graphics, pid) })
}

// busy does not rely on the process lists alone, which hide what is outside this PID namespace.
func (d *Device) busy(s State, allowed Allowance) *Trouble {
	switch computing := s.computing(); {
	case len(s.MPS) > 0:
		return d.trouble(Disturbed, "is shared through MPS with process %d; stop the MPS server", s.MPS[0])
	case len(computing) > 0 && !allowed.Processes:
		return d.trouble(Disturbed, "is in use by process %d, which does not take kbench's lease (--gpu-allow processes)", computing[0])
	case s.OtherBytes > idleBytes && !s.OtherBytesUnsure && !allowed.Memory && len(computing) == 0:
		return d.trouble(Disturbed, "has %s of memory in use by a process that cannot be seen from here (--gpu-allow memory)", policy.Size(s.OtherBytes))
	case s.Utilization != nil && *s.Utilization > idleUtilization && !allowed.Load:
		return d.trouble(Disturbed, "is %d%% busy (--gpu-allow load)", *s.Utilization)
	}
	return nil
}

// admission is what was on a GPU when it last passed as idle.
type admission struct {
	bystanders []int  // compute processes that may stay through the timing
	excused    string // why it passed only by its Allowance, or ""
}

func (d *Device) lastAdmission() admission {
	if a := d.admitted.Load(); a != nil {
		return *a
	}
	return admission{}
}

// Occupied reports whether a program is on d, other than those that were allowed at its last
// lease. Load does not count, as it lingers after one has left.
func (d *Device) Occupied() bool {
	state, _ := d.Read() // a failure shows once it is leased
	bystanders := d.lastAdmission().bystanders
	if slices.ContainsFunc(state.computing(), func(pid int) bool { return !slices.Contains(bystanders, pid) }) {
		return true
	}
	return d.busy(state, Allowance{Processes: true, Memory: d.Allowed.Memory, Load: true}) != nil
}

// MemoryInUse returns the bytes that compute processes hold, or 0 if that is unknown.
func (d *Device) MemoryInUse() int64 {
	state, _ := d.Read() // the watch sees a failure
	return int64(state.OtherBytes)
}

// AwaitIdle returns nil once nothing else computes on d. The last holder's memory
// and load take a moment to clear.
func (d *Device) AwaitIdle(ctx context.Context, patience time.Duration) *Trouble {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery / 2) {
		state, err := d.Read()
		if err != nil {
			return d.trouble(Failed, "has failed: %v", err)
		}
		trouble := d.busy(state, d.Allowed)
		if trouble == nil {
			a := &admission{bystanders: state.Compute}
			if excused := d.busy(state, Allowance{}); excused != nil {
				a.excused = "timed although " + excused.Message
			}
			d.admitted.Store(a)
		}
		if trouble == nil || time.Now().After(deadline) || ctx.Err() != nil {
			return trouble
		}
	}
}
