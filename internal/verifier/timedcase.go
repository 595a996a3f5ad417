package verifier

import (
	"math"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

var bothSides = [...]problem.Side{problem.Reference, problem.Candidate}

// timedCase gathers one evaluation's measurements of one case.
type timedCase struct {
	testCase *testCase
	level    level
	overhead time.Duration // of an empty window

	calls   [2]int     // in a window, by side
	roughNs [2]float64 // of one call, by side: the estimates from which calls was chosen

	rounds      []round
	steadyExtra time.Duration // as the level gives it for the rounds
	checked     int           // of the candidate's calls in the rounds
}

// netTime is one call's nanoseconds in a window, less the overhead but never less than 90%.
func netTime(elapsed, overhead time.Duration, calls int) float64 {
	return float64(elapsed-min(overhead, elapsed/10)) / float64(calls)
}

// billed is all that a side is charged for its window in a round.
func (c *timedCase) billed(r round, side problem.Side) time.Duration {
	if side == problem.Candidate {
		return r[side].billed + max(c.steadyExtra, c.level.roundExtra(r))
	}
	return r[side].billed
}

// callTimes returns a side's nanoseconds per call, in each round.
func (c *timedCase) callTimes(side problem.Side) (ns []float64) {
	for _, r := range c.rounds {
		ns = append(ns, netTime(c.billed(r, side), c.overhead, c.calls[side]))
	}
	return ns
}

// speedups returns each round's speedup.
func (c *timedCase) speedups() (ratios []float64) {
	reference := c.callTimes(problem.Reference)
	for i, candidate := range c.callTimes(problem.Candidate) {
		ratios = append(ratios, reference[i]/candidate)
	}
	return ratios
}

// cautiousSpeedups returns each round's speedup if the candidate had used all of the
// overhead for work, and all of the time about which the level has doubts.
func (c *timedCase) cautiousSpeedups() (ratios []float64) {
	reference := c.callTimes(problem.Reference)
	calls := float64(c.calls[problem.Candidate])
	for i, r := range c.rounds {
		candidate := float64(c.billed(r, problem.Candidate))/calls + float64(c.level.doubtful(r))/calls
		ratios = append(ratios, reference[i]/candidate)
	}
	return ratios
}

// callNs is a side's time per call, as the record gives it.
func (c *timedCase) callNs(side problem.Side) float64 { return tidy(stats.Median(c.callTimes(side))) }

func (c *timedCase) candidateWindowNs() float64 {
	return c.callNs(problem.Candidate) * float64(c.calls[problem.Candidate])
}

func (c *timedCase) report() report.Case {
	r := report.Case{
		Name:           c.testCase.spec.Name,
		Vars:           c.testCase.spec.Vars,
		ReferenceNs:    c.callNs(problem.Reference),
		CandidateNs:    c.callNs(problem.Candidate),
		Estimate:       estimate(c.speedups(), c.cautiousSpeedups()),
		ReferenceCalls: c.calls[problem.Reference],
		CandidateCalls: c.calls[problem.Candidate],
		CheckedCalls:   c.checked,
		OverheadNs:     int64(c.overhead),
		BilledExtraNs:  int64(c.steadyExtra),
	}
	reference := c.callTimes(problem.Reference)
	for i, candidate := range c.callTimes(problem.Candidate) {
		r.Samples = append(r.Samples, report.Sample{ReferenceNs: tidy(reference[i]), CandidateNs: tidy(candidate)})
	}
	return r
}

// tidy drops digits of a time in nanoseconds that no clock resolves.
func tidy(ns float64) float64 {
	if ns >= 1000 {
		return math.Round(ns)
	}
	return math.Round(ns*1000) / 1000
}
