package verifier

import (
	"fmt"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// limit is a timeout, with the spec's key that sets it.
type limit struct {
	timeout time.Duration
	key     string
}

// forEach returns the limit for calls that are made off the clock, as there may be more of them than in the reference's own windows.
func (l limit) forEach(calls int) limit {
	l.timeout *= time.Duration(min(calls, leastChecked))
	return l
}

// startLimit bounds a runner's start, which involves no code under test.
var startLimit = limit{timeout: 5 * time.Minute}

// checkEvery is how often a driver that is waiting checks for a crash or a timeout.
const checkEvery = time.Millisecond

// driver posts requests to one worker and times them. The worker is frozen between windows.
type driver struct {
	side  problem.Side
	arena *arena.Arena
	peer  peer
	clock clock
	files Worker // the peer needs them open

	maySleep bool // the time of the current request does not matter
	// unwatched is how long the last answer may have waited to be seen, as when the verifier had lost its CPU.
	unwatched time.Duration
}

// awaitStart waits for a new runner to announce itself, and freezes it.
func (d *driver) awaitStart() error {
	d.maySleep = true
	start := d.clock.Now()
	if err := d.await(start, startLimit); err != nil {
		return err
	}
	return d.freeze(start, startLimit)
}

// run times one request: from before the thaw until the kernel confirms the freeze.
// Whatever the worker does, it does on this clock.
func (d *driver) run(r arena.Request, l limit) (time.Duration, error) {
	d.maySleep = r.Op != arena.Call && r.Op != arena.Arrange && r.Op != arena.Rehearse
	start, err := d.postAndThaw(r)
	if err != nil {
		return 0, err
	}
	return d.finishFrozen(start, l)
}

// firstPhase times the first of several requests, between which the worker is left running.
func (d *driver) firstPhase(r arena.Request, l limit) (time.Duration, error) {
	d.maySleep = false
	start, err := d.postAndThaw(r)
	if err != nil {
		return 0, err
	}
	return d.finishRunning(start, l)
}

// nextPhase times a request to a worker that is running, and leaves it so.
func (d *driver) nextPhase(r arena.Request, l limit) (time.Duration, error) {
	start := d.postWhileRunning(r)
	return d.finishRunning(start, l)
}

// lastPhase times a request to a worker that is running, and freezes it.
func (d *driver) lastPhase(r arena.Request, l limit) (time.Duration, error) {
	start := d.postWhileRunning(r)
	return d.finishFrozen(start, l)
}

// serveWritten has the worker serve the request that its arena holds, for when a GPU's timer is the
// clock. It returns as soon as there is an answer. finishFrozen must follow, and inspects that.
func (d *driver) serveWritten(l limit) (time.Duration, error) {
	d.maySleep = false
	start := d.clock.Now()
	d.arena.Publish()
	if err := d.peer.Thaw(); err != nil {
		return 0, d.explainFreezer(err)
	}
	err := d.await(start, l)
	return d.since(start), err
}

// startFreezing does not wait for the worker to stop.
func (d *driver) startFreezing() error {
	if err := d.peer.Freeze(); err != nil {
		return d.explainFreezer(err)
	}
	return nil
}

// postAndThaw posts off the clock, since a frozen worker sees nothing.
func (d *driver) postAndThaw(r arena.Request) (start time.Duration, err error) {
	d.arena.Post(r)
	start = d.clock.Now()
	if err := d.peer.Thaw(); err != nil {
		return 0, d.explainFreezer(err)
	}
	return start, nil
}

// postWhileRunning starts the clock first, since the worker can see a request while it is being written.
func (d *driver) postWhileRunning(r arena.Request) (start time.Duration) {
	start = d.clock.Now()
	d.arena.Post(r)
	return start
}

// finishFrozen stops the clock once the worker has answered and is frozen.
func (d *driver) finishFrozen(start time.Duration, l limit) (time.Duration, error) {
	if err := d.await(start, l); err != nil {
		return 0, err
	}
	if err := d.freeze(start, l); err != nil {
		return 0, err
	}
	elapsed := d.since(start)
	if fault := d.inspectAnswer(); fault != nil {
		return 0, fault
	}
	return elapsed, nil
}

// finishRunning stops the clock once the worker has answered.
func (d *driver) finishRunning(start time.Duration, l limit) (time.Duration, error) {
	if err := d.await(start, l); err != nil {
		return 0, err
	}
	elapsed := d.since(start)
	fault := d.inspectAnswer()
	if fault == nil {
		return elapsed, nil
	}
	// A reference lives on after a complaint, and its window has no later phase to freeze it.
	if fault.Reason == report.WrongOutput {
		if err := d.freeze(start, l); err != nil {
			return 0, err
		}
	}
	return 0, fault
}

// inspectAnswer returns nil if the header holds the right answer and no complaint.
func (d *driver) inspectAnswer() *Fault {
	if !d.arena.Intact() {
		return &Fault{Side: d.side, Reason: report.Tampered, Message: "overwrote the header of its arena"}
	}
	if note := d.arena.Note(); note != "" {
		return &Fault{Side: d.side, Reason: report.WrongOutput, Message: note}
	}
	return nil
}

func (d *driver) since(start time.Duration) time.Duration { return d.clock.Now() - start }

// await polls for the worker's answer.
func (d *driver) await(start time.Duration, l limit) error {
	const spinsPerReading = 1024 // of the clock
	var lastLook time.Duration
	nextCheck := checkEvery
	for spins := 1; !d.arena.Answered(); spins++ {
		if spins%spinsPerReading != 0 {
			continue
		}
		if lastLook = d.since(start); lastLook <= nextCheck {
			continue
		}
		if err := d.checkAliveAndInTime(start, l); err != nil {
			return err
		}
		if d.maySleep {
			d.peer.Gone(checkEvery) // only to sleep, since an import can take seconds
		} else {
			nextCheck = d.since(start) + checkEvery
		}
	}
	d.unwatched = d.since(start) - lastLook
	return nil
}

// freeze returns once the kernel confirms that every thread has stopped.
func (d *driver) freeze(start time.Duration, l limit) error {
	for {
		// On cgroup v1, a thread that was being created can miss the request, so it is repeated.
		if err := d.startFreezing(); err != nil {
			return err
		}
		nextCheck := d.since(start) + checkEvery
		for d.since(start) < nextCheck {
			frozen, err := d.peer.Frozen()
			if err != nil {
				return d.explainFreezer(err)
			}
			if frozen {
				return nil
			}
		}
		if err := d.checkAliveAndInTime(start, l); err != nil {
			return err
		}
	}
}

func (d *driver) checkAliveAndInTime(start time.Duration, l limit) error {
	if d.peer.Gone(0) {
		return &Fault{Side: d.side, Reason: report.Crashed}
	}
	if d.since(start) > l.timeout {
		// &l.key would move l to the heap in every call, and so allocate on the clock.
		return &Fault{Side: d.side, Reason: report.Timeout, Message: l.timeout.String(), Failure: report.Failure{Limit: new(l.key)}}
	}
	return nil
}

// explainFreezer explains a freezer that fails. Its cgroup may have gone with the task.
func (d *driver) explainFreezer(err error) error {
	if d.peer.Gone(time.Second) {
		return &Fault{Side: d.side, Reason: report.Crashed}
	}
	return fmt.Errorf("drive the freezer: %w", err)
}
