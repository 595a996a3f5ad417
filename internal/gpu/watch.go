package gpu

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/policy"
)

// Kind says whose fault a Trouble is. Later kinds outrank earlier ones.
type Kind int

// The kinds.
const (
	Disturbed   Kind = iota + 1 // by another program, or by throttling
	Application                 // a task's code made the GPU fault, and the GPU is fine
	Failed                      // the device itself
)

// Trouble is something that went wrong on a GPU.
type Trouble struct {
	Kind    Kind
	Message string
}

const (
	pollEvery = 100 * time.Millisecond
	// An idle GPU that drives a desktop is below these.
	idleBytes       = 256 << 20
	idleUtilization = 10
	uncorrectable   = "had an uncorrectable ECC error"
)

// applicationXIDs are faults of a program that leave the device healthy.
var applicationXIDs = []uint64{13, 31, 43, 45, 68, 109}

// xidKilled is logged when a process is killed with work in flight, as kbench does itself.
const xidKilled = 45

func (d *Device) trouble(kind Kind, format string, args ...any) *Trouble {
	return &Trouble{kind, d.String() + " " + fmt.Sprintf(format, args...)}
}

// busy does not rely on the process lists, which hide what is outside this PID namespace.
func (d *Device) busy(s State) *Trouble {
	switch {
	case len(s.MPS) > 0:
		return d.trouble(Disturbed, "is shared through MPS with process %d; stop the MPS server", s.MPS[0])
	case len(s.Compute) > 0:
		return d.trouble(Disturbed, "is in use by process %d, which does not take kbench's lease", s.Compute[0])
	case s.OtherBytes > idleBytes:
		return d.trouble(Disturbed, "has %s of memory in use by a process that cannot be seen from here", policy.Size(s.OtherBytes))
	case s.Utilization != nil && *s.Utilization > idleUtilization:
		return d.trouble(Disturbed, "is %d%% busy", *s.Utilization)
	}
	return nil
}

// Occupied reports whether a program is on d. Load does not count, as it lingers after one has left.
func (d *Device) Occupied() bool {
	state, _ := d.Read() // a failure shows once it is leased
	state.Utilization = nil
	return d.busy(state) != nil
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
		if trouble := d.busy(state); trouble == nil || time.Now().After(deadline) || ctx.Err() != nil {
			return trouble
		}
	}
}

// Observation is what a watch saw.
type Observation struct {
	Trouble              *Trouble // the gravest, or nil
	SMClock, MemoryClock *int     // MHz, as last seen while a task was on the GPU
	Heat                 *int     // the highest, in degrees Celsius
	Desktop              bool     // it also draws a screen
}

// Watch observes d until stop is called. ours tells this run's processes from foreign ones.
func (d *Device) Watch(ours func(pid int) bool) (stop func() Observation) {
	next, unlisten := d.listen()
	var o Observation
	note := func(t *Trouble) {
		if o.Trouble == nil || t.Kind > o.Trouble.Kind {
			o.Trouble = t
		}
	}
	first, _ := d.Read() // a failure shows in the next reading too
	look := func() {
		for _, e := range next() {
			switch {
			case e.fatal != "":
				note(d.trouble(Failed, "%s", e.fatal))
			case !slices.Contains(applicationXIDs, e.xid):
				note(d.trouble(Failed, "reported XID %d, a fault of the device", e.xid))
			case e.xid != xidKilled:
				note(d.trouble(Application, "reported XID %d, a fault of the code on it", e.xid))
			}
		}
		s, err := d.Read()
		all := slices.Concat(s.Compute, s.MPS)
		switch foreign := slices.IndexFunc(all, func(pid int) bool { return !ours(pid) }); {
		case err != nil:
			note(d.trouble(Failed, "has failed: %v", err))
		case s.UncorrectedErrors > first.UncorrectedErrors:
			note(d.trouble(Failed, uncorrectable))
		case foreign >= 0:
			note(d.trouble(Disturbed, "was used by process %d during the timing", all[foreign]))
		case s.Slowed || s.SlowedNs > first.SlowedNs:
			note(d.trouble(Disturbed, "was throttled by heat or by its power supply during the timing"))
		}
		o.add(s)
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(pollEvery); ; look() {
			select {
			case <-tick:
			case <-stopping:
				look()
				return
			}
		}
	}()
	return func() Observation {
		close(stopping)
		<-stopped
		unlisten()
		return o
	}
}

func (o *Observation) add(s State) {
	if len(s.Compute) > 0 || o.SMClock == nil {
		o.SMClock, o.MemoryClock = s.SMClock, s.MemoryClock
	}
	if s.Heat != nil && (o.Heat == nil || *s.Heat > *o.Heat) {
		o.Heat = s.Heat
	}
	o.Desktop = o.Desktop || len(s.Graphics) > 0
}
