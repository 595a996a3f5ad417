package verifier

import (
	"math"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/stats"
)

const (
	// A window aims to last this many times an empty one, within these bounds.
	overheadsPerWindow = 50
	shortestWindow     = 3 * time.Millisecond
	longestWindow      = 50 * time.Millisecond
	// Where the overhead is high, as under gVisor, half as many will do beyond this.
	ampleWindow = 7 * time.Millisecond
	// Beyond this ratio of times, the two sides get different numbers of calls.
	unequalRatio = 4
	maxWarmUps   = 8
	maxResizes   = 2
)

func (e *evaluation) windowTarget() float64 {
	target := overheadsPerWindow * e.overhead
	return float64(min(max(min(target, ampleWindow), target/2, shortestWindow), longestWindow))
}

// calibrate warms a case up with checked, discarded calls, and sizes its windows.
func (e *evaluation) calibrate(c *timedCase) error {
	c.calls = [2]int{1, 1}
	var trusted [2]int // windows long enough to say something, by side
	best := [2]float64{math.Inf(1), math.Inf(1)}
	for step := 0; step < maxWarmUps && min(trusted[problem.Reference], trusted[problem.Candidate]) < 2; step++ {
		timeout := e.warmUpLimit()
		if step > 1 {
			timeout = e.windowLimit()
		}
		times, _, err := e.pair(c.testCase, e.seed.Derive("warm-up", c.index, step), c.calls, problem.Candidate, timeout, 1, 0)
		if err != nil {
			return err
		}
		for side := range times {
			elapsed := billed(times, problem.Side(side))
			c.perCall[side] = min(e.roughly(elapsed, c.calls[side]), best[side]) // noise only ever adds time
			// The first call also pays for cold code. That matters unless calls are long.
			if step > 0 && (float64(elapsed) > e.windowTarget()/5 || c.calls[side] == c.capacity) || elapsed > longestWindow {
				trusted[side], best[side] = trusted[side]+1, c.perCall[side]
			}
		}
		if step > 0 {
			c.calls = callsPerWindow(c.perCall, e.windowTarget(), c.capacity)
		}
	}
	return nil
}

// roughly returns the nanoseconds of one call, even from a window that was mostly overhead.
func (e *evaluation) roughly(window time.Duration, calls int) float64 {
	return float64(max(window-e.overhead, window/10)) / float64(calls)
}

// lengthen sizes a case's windows anew if either side's turned out far too short, as
// they do after a disturbed warm-up. The overhead would be taken for that side's own time.
func (e *evaluation) lengthen(timed []*timedCase) (changed bool) {
	for _, c := range timed {
		var perCall [2]float64
		short := false
		for side, calls := range c.calls {
			var windows []float64
			for _, round := range c.times {
				windows = append(windows, float64(billed(round, problem.Side(side))))
			}
			window := stats.Median(windows)
			perCall[side] = e.roughly(time.Duration(window), calls)
			short = short || window < e.windowTarget()/2 && calls < c.capacity
		}
		if short {
			c.perCall, c.calls, changed = perCall, callsPerWindow(perCall, e.windowTarget(), c.capacity), true
		}
	}
	return changed
}

// billed counts a candidate's work outside the call, which would otherwise earn it windows of the whole arena.
func billed(round [2]timing, side problem.Side) time.Duration {
	if side == problem.Candidate {
		return round[side].billed + grossExcess(round)
	}
	return round[side].billed
}

func callsPerWindow(perCall [2]float64, target float64, capacity int) (n [2]int) {
	fastest, slowest := min(perCall[0], perCall[1]), max(perCall[0], perCall[1])
	for side, ns := range perCall {
		if slowest <= unequalRatio*fastest {
			ns = fastest
		}
		n[side] = int(min(math.Ceil(target/ns), float64(capacity)))
	}
	return n
}

// stalled reports whether the candidate got fewer calls than its speed turned out to warrant.
func (c *timedCase) stalled(overhead time.Duration) bool {
	ratios, _ := c.ratios(overhead)
	return c.calls[problem.Candidate] < c.calls[problem.Reference] && stats.Median(ratios) > 2.0/unequalRatio
}
