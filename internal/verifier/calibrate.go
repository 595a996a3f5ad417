package verifier

import (
	"math"
	"time"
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
	for step := 0; step < maxWarmUps && min(trusted[Reference], trusted[Candidate]) < 2; step++ {
		timeout := e.warmUpLimit()
		if step > 1 {
			timeout = e.windowLimit()
		}
		times, _, err := e.pair(c.testCase, e.seed.derive("warm-up", c.index, step), c.calls, Candidate, timeout, 1, 0)
		if err != nil {
			return err
		}
		for side, t := range times {
			elapsed := t.billed
			if Side(side) == Candidate { // or work outside the call would earn it windows of the whole arena
				elapsed += grossExcess(times)
			}
			estimate := float64(max(elapsed-e.overhead, elapsed/10)) / float64(c.calls[side])
			c.perCall[side] = min(estimate, best[side]) // noise only ever adds time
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
	return c.calls[Candidate] < c.calls[Reference] && median(ratios) > 2.0/unequalRatio
}
