package verifier

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// limit is a timeout with the spec's key that sets it.
type limit struct {
	time.Duration
	key string
}

// startTimeout bounds a runner's start, which involves no code under test.
var startTimeout = limit{5 * time.Minute, ""}

func (b *bench) windowLimit() limit { return limit{b.WindowTimeout, "limits.run.timeout"} }
func (b *bench) warmUpLimit() limit { return limit{b.WarmUpTimeout, "limits.build.timeout"} }

// worker is the clock around one task, which is frozen between windows.
type worker struct {
	side  problem.Side
	arena *arena.Arena
	peer  peer
	time  clock
	files Worker // kept open
	timed bool   // the current request's time matters
}

// run times one request: from before the thaw until the kernel confirms the freeze.
// Whatever the worker does, it does on this clock.
func (w *worker) run(r arena.Request, timeout limit) (time.Duration, error) {
	w.timed = r.Op == arena.Call
	w.arena.Post(r)
	return w.clock(w.time.Now(), timeout, true, true)
}

// begin, exchange and end split a window into phases, with the worker left running
// in between. It can see a request while that is being written, so the clock starts first.
func (w *worker) begin(r arena.Request, timeout limit) (time.Duration, error) {
	w.timed = true
	w.arena.Post(r)
	return w.clock(w.time.Now(), timeout, true, false)
}

func (w *worker) exchange(r arena.Request, timeout limit) (time.Duration, error) {
	start := w.time.Now()
	w.arena.Post(r)
	return w.clock(start, timeout, false, false)
}

func (w *worker) end(r arena.Request, timeout limit) (time.Duration, error) {
	start := w.time.Now()
	w.arena.Post(r)
	return w.clock(start, timeout, false, true)
}

func (w *worker) clock(start time.Duration, timeout limit, thaw, freeze bool) (time.Duration, error) {
	if thaw {
		if err := w.peer.Thaw(); err != nil {
			return 0, w.lost(err)
		}
	}
	err := w.await(start, timeout)
	if err == nil && freeze {
		err = w.freeze(start, timeout)
	}
	elapsed := (w.time.Now() - start)
	switch {
	case err != nil:
	case !w.arena.Intact():
		err = &Fault{Side: w.side, Reason: report.Tampered, Message: "overwrote the header of its arena"}
	case w.arena.Note() != "":
		err = &Fault{Side: w.side, Reason: report.WrongOutput, Message: w.arena.Note()}
		if !freeze { // a reference lives on
			err = cmp.Or(w.freeze(start, timeout), err)
		}
	}
	return elapsed, err
}

const lookEvery = time.Millisecond

// await polls for the worker's answer.
func (w *worker) await(start time.Duration, timeout limit) error {
	for spins, next := 1, lookEvery; !w.arena.Answered(); spins++ {
		if spins%1024 == 0 && (w.time.Now()-start) > next {
			if err := w.look(start, timeout); err != nil {
				return err
			}
			if next = (w.time.Now() - start) + lookEvery; !w.timed {
				w.peer.Gone(time.Millisecond) // sleeps, since an import can take seconds
				next = 0
			}
		}
	}
	return nil
}

// freeze returns once the kernel confirms that every thread has stopped.
func (w *worker) freeze(start time.Duration, timeout limit) error {
	for {
		// On v1, a thread that was being created can miss the request, so it is repeated.
		if err := w.peer.Freeze(); err != nil {
			return w.lost(err)
		}
		for next := (w.time.Now() - start) + lookEvery; (w.time.Now() - start) < next; {
			if frozen, err := w.peer.Frozen(); err != nil {
				return w.lost(err)
			} else if frozen {
				return nil
			}
		}
		if err := w.look(start, timeout); err != nil {
			return err
		}
	}
}

// look reports a worker that has ended or is out of time.
func (w *worker) look(start time.Duration, timeout limit) error {
	if w.peer.Gone(0) {
		return &Fault{Side: w.side, Reason: report.Crashed}
	}
	if (w.time.Now() - start) > timeout.Duration {
		return &Fault{Side: w.side, Reason: report.Timeout, Message: timeout.String(), Failure: report.Failure{Limit: &timeout.key}}
	}
	return nil
}

// lost explains a freezer that fails. Its cgroup may have gone with the task.
func (w *worker) lost(err error) error {
	if w.peer.Gone(time.Second) {
		return &Fault{Side: w.side, Reason: report.Crashed}
	}
	return fmt.Errorf("drive the freezer: %w", err)
}
