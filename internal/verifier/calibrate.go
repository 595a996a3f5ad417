package verifier

import (
	"math"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

const (
	// A window aims to last this many times an empty one, within these bounds.
	overheadsPerWindow = 50
	shortWindow        = 3 * time.Millisecond
	longestWindow      = 50 * time.Millisecond
	// Where the overhead is high, as under gVisor, half as many will do beyond this.
	ampleWindow = 7 * time.Millisecond
	// Beyond this ratio of times, the two sides get different numbers of calls.
	unequalRatio = 4
	maxWarmUps   = 8
	maxResizes   = 2
)

// warmUp measures an empty window, and sizes the windows of each timed case.
func (e *evaluation) warmUp() error {
	s := e.server
	s.stage = report.StageWarmUp
	overhead, err := s.measureOverhead(e.seed)
	if err != nil {
		return err
	}
	for _, c := range s.timedCases() {
		timed := s.newTimedCase(c, overhead)
		if err := e.calibrate(timed); err != nil {
			return err
		}
		e.timed = append(e.timed, timed)
	}
	return nil
}

// measureOverhead times empty windows on the reference, whose runner can be trusted.
func (s *server) measureOverhead(seed problem.Seed) (time.Duration, error) {
	w := s.newWindow(s.timedCases()[0], seed.Derive("overhead"), 1)
	var samples []float64
	for range 15 {
		// Before a real window the worker's CPU has been idle, and takes longer to wake.
		spin(s.machine.clock, 300*time.Microsecond)
		t, err := w.run(problem.Reference, first(0), s.warmUpLimit)
		if err != nil {
			return 0, err
		}
		samples = append(samples, float64(t.billed))
	}
	return time.Duration(stats.Median(samples)), nil
}

// calibrate warms a case up with checked, discarded calls, until each side has had
// two windows that say something about its speed.
func (e *evaluation) calibrate(c *timedCase) error {
	var informative [2]int // windows, by side
	bestNs := [2]float64{math.Inf(1), math.Inf(1)}
	for step := 0; step < maxWarmUps && slices.Min(informative[:]) < 2; step++ {
		l := e.server.warmUpLimit
		if step > 1 {
			l = e.server.windowLimit
		}
		times, _, err := e.runTrial(trial{
			testCase: c.testCase, seed: e.seed.Derive("warm-up", c.testCase.index, step),
			calls: c.calls, leader: problem.Candidate, limit: l, rulings: 1,
		})
		if err != nil {
			return err
		}
		// The first call also pays for cold code. That matters unless calls are long.
		warm := step > 0
		for _, side := range bothSides {
			elapsed := times[side].billed
			c.roughNs[side] = min(c.roughCallNs(elapsed, side), bestNs[side]) // noise only ever adds time
			longEnough := float64(elapsed) > c.targetNs()/5 || c.calls[side] == c.testCase.capacity
			if (warm && longEnough) || elapsed > longestWindow {
				informative[side]++
				bestNs[side] = c.roughNs[side]
			}
		}
		if warm {
			c.resize(c.roughNs)
		}
	}
	return nil
}

// shortestWindow is longer where more than the overhead is lost in each: a GPU's changes
// of context vary, and a model's code starts each window out of the caches.
func (s *server) shortestWindow() time.Duration {
	if s.sizes.DeviceArena > 0 || s.hasList() {
		return ampleWindow
	}
	return shortWindow
}

// targetNs is how long a window should last.
func (c *timedCase) targetNs() float64 {
	target := overheadsPerWindow * c.overhead
	if target > ampleWindow {
		target = max(ampleWindow, target/2)
	}
	return float64(min(max(target, c.server.shortestWindow()), longestWindow))
}

// roughCallNs estimates one call, even from a window that was mostly overhead.
func (c *timedCase) roughCallNs(window time.Duration, side problem.Side) float64 {
	return float64(max(window-c.overhead, window/10)) / float64(c.calls[side])
}

// resize sizes the windows for calls that take callNs, by side.
func (c *timedCase) resize(callNs [2]float64) {
	c.roughNs = callNs
	c.calls = callsPerWindow(callNs, c.targetNs(), c.testCase.capacity)
}

func callsPerWindow(callNs [2]float64, targetNs float64, capacity int) (calls [2]int) {
	fastest, slowest := slices.Min(callNs[:]), slices.Max(callNs[:])
	for side, ns := range callNs {
		if slowest <= unequalRatio*fastest {
			ns = fastest
		}
		calls[side] = int(min(math.Ceil(targetNs/ns), float64(capacity)))
	}
	return calls
}

// lengthenShortWindows sizes a case's windows anew if either side's turned out far too short,
// as they do after a disturbed warm-up. The overhead would be taken for that side's own time.
func lengthenShortWindows(timed []*timedCase) (changed bool) {
	for _, c := range timed {
		var callNs [2]float64
		short := false
		for _, side := range bothSides {
			var windows []float64
			for _, r := range c.rounds {
				windows = append(windows, float64(r[side].billed))
			}
			windowNs := stats.Median(windows)
			callNs[side] = c.roughCallNs(time.Duration(windowNs), side)
			if windowNs < c.targetNs()/2 && c.calls[side] < c.testCase.capacity {
				short = true
			}
		}
		if short {
			c.resize(callNs)
			changed = true
		}
	}
	return changed
}

// equalizeStalled gives the candidate the reference's number of calls wherever it got
// fewer, and then turned out not to be slow. A candidate that stalls its warm-up gets
// short windows, which may suit the caches better.
func equalizeStalled(timed []*timedCase) (changed bool) {
	for _, c := range timed {
		fewerCalls := c.calls[problem.Candidate] < c.calls[problem.Reference]
		if fewerCalls && stats.Median(c.speedups()) > 2.0/unequalRatio {
			c.calls[problem.Candidate] = c.calls[problem.Reference]
			changed = true
		}
	}
	return changed
}
