package gpu

import (
	"fmt"
	"slices"
	"time"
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
	pollEvery     = 100 * time.Millisecond
	uncorrectable = "had an uncorrectable ECC error"
)

// applicationXIDs are faults of a program that leave the device healthy. XID 8 is how
// the watchdog of a GPU that draws a screen ends a long kernel.
var applicationXIDs = []uint64{8, 11, 13, 31, 43, 45, 68, 109}

// xidKilled is logged when a process is killed with work in flight, as kbench does itself.
const xidKilled = 45

func (d *Device) trouble(kind Kind, format string, args ...any) *Trouble {
	return &Trouble{kind, d.String() + " " + fmt.Sprintf(format, args...)}
}

// Observation is what a watch saw.
type Observation struct {
	Trouble              *Trouble // the gravest, or nil
	SMClock, MemoryClock *int     // MHz, as last seen while a task was on the GPU
	Heat                 *int     // the highest, in degrees Celsius
	Desktop              bool     // it also draws a screen
	Excused              string   // a warning, if it passed as idle only by its Allowance
}

// Watch follows AwaitIdle, and observes d until stop is called. ours tells this run's processes from foreign ones.
func (d *Device) Watch(ours func(pid int) bool) (stop func() Observation) {
	next, unlisten := d.listen()
	admitted := d.lastAdmission()
	o := Observation{Excused: admitted.excused}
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
		s.Compute = slices.DeleteFunc(s.Compute, func(pid int) bool { return slices.Contains(admitted.bystanders, pid) })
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
