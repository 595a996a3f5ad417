package verifier

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

func estimate(ratios, cautious []float64) report.Estimate {
	interval := stats.Estimate(ratios)
	return report.Estimate{Speedup: &interval.Median, Low: new(stats.Estimate(cautious).Low), High: &interval.High}
}

// netTime is one call's time in a window, less the overhead but never less than 90%.
func netTime(elapsed, overhead time.Duration, calls int) float64 {
	return float64(elapsed-min(overhead, elapsed/10)) / float64(calls)
}

func (c *timedCase) callTime(round [2]timing, side problem.Side, overhead time.Duration) float64 {
	elapsed := round[side].billed
	if side == problem.Candidate {
		elapsed += max(c.extra, grossExcess(round))
	}
	return netTime(elapsed, overhead, c.calls[side])
}

// ratios returns each round's speedup, and the same if the candidate had used all of
// the overhead for work, and the probe too: a GPU that it did not wait for runs on into that.
func (c *timedCase) ratios(overhead time.Duration) (ratios, cautious []float64) {
	for _, t := range c.times {
		reference := c.callTime(t, problem.Reference, overhead)
		ratios = append(ratios, reference/c.callTime(t, problem.Candidate, overhead))
		cautious = append(cautious, reference/(c.callTime(t, problem.Candidate, 0)+float64(t[problem.Candidate].unbilled[probePhase])/float64(c.calls[problem.Candidate])))
	}
	return ratios, cautious
}

func (c *timedCase) report(overhead time.Duration) report.Case {
	r := report.Case{
		Name: c.Name, Vars: c.Vars, Estimate: estimate(c.ratios(overhead)), OverheadNs: int64(overhead),
		ReferenceCalls: c.calls[problem.Reference], CandidateCalls: c.calls[problem.Candidate], CheckedCalls: c.checked, BilledExtraNs: int64(c.extra),
	}
	var perCall [2][]float64
	for i, t := range c.times {
		for side := range t {
			perCall[side] = append(perCall[side], c.callTime(t, problem.Side(side), overhead))
		}
		r.Samples = append(r.Samples, report.Sample{ReferenceNs: tidy(perCall[problem.Reference][i]), CandidateNs: tidy(perCall[problem.Candidate][i])})
	}
	r.ReferenceNs, r.CandidateNs = tidy(stats.Median(perCall[problem.Reference])), tidy(stats.Median(perCall[problem.Candidate]))
	return r
}

// tidy drops digits of a time in nanoseconds that no clock resolves.
func tidy(ns float64) float64 {
	if ns >= 1000 {
		return math.Round(ns)
	}
	return math.Round(ns*1000) / 1000
}

// combine returns the estimate for the weighted geometric mean of the cases, round by round.
func combine(timed []*timedCase, overhead time.Duration) report.Estimate {
	var weights float64
	for _, c := range timed {
		weights += c.Weight
	}
	ratios := slices.Repeat([]float64{1}, len(timed[0].times))
	cautious := slices.Clone(ratios)
	for _, c := range timed {
		caseRatios, caseCautious := c.ratios(overhead)
		for round := range ratios {
			ratios[round] *= math.Pow(caseRatios[round], c.Weight/weights)
			cautious[round] *= math.Pow(caseCautious[round], c.Weight/weights)
		}
	}
	return estimate(ratios, cautious)
}

func (e *evaluation) judge(timed []*timedCase) *Result {
	r := &Result{Estimate: combine(timed, e.overhead)}
	for _, c := range timed {
		r.Cases = append(r.Cases, c.report(e.overhead))
		if window := r.Cases[len(r.Cases)-1].CandidateNs * float64(c.calls[problem.Candidate]); window < 9*float64(e.overhead) {
			e.warn("case %s does too little work for its data to be timed well, so its speedup is understated%s", c.Name, e.advice(c))
		}
		if float64(c.extra) > 0.05*r.Cases[len(r.Cases)-1].CandidateNs*float64(c.calls[problem.Candidate]) {
			e.warn("in case %s its copies took longer than the reference's, and the difference was billed", c.Name)
		}
		r.Suspect = r.Suspect || (e.Level == problem.Audited) && c.referenceAtBest(e.overhead) > 1.5*c.usual
	}
	r.Reason, r.Message = decide(r.Estimate, r.Cases, e.MinSpeedup, e.GateEach)
	r.Warnings = e.warnings
	return r
}

// advice names the key that would lengthen a case's windows, if there is one.
func (e *evaluation) advice(c *timedCase) string {
	if hasStreams(&e.Problem) || c.calls[problem.Candidate] < windowBytes(&e.Problem)/callBytes(&e.Problem, c.Case) {
		return ""
	}
	return "; raise window_data"
}

// decide keeps only what is proved: the whole interval must reach least.
func decide(overall report.Estimate, cases []report.Case, least float64, each bool) (report.Reason, string) {
	gates := []report.Case{{Estimate: overall}}
	if each {
		gates = append(slices.Clone(cases), gates...)
	}
	subject := func(c report.Case) string {
		if c.Name == "" {
			return c.String()
		}
		return fmt.Sprintf("%s in case %s", c.Estimate, c.Name)
	}
	if i := slices.IndexFunc(gates, func(c report.Case) bool { return *c.High < least }); i >= 0 {
		return report.NotFaster, fmt.Sprintf("correct, but %s is below min_speedup %g", subject(gates[i]), least)
	}
	if i := slices.IndexFunc(gates, func(c report.Case) bool { return *c.Low < least }); i >= 0 {
		return report.Inconclusive, fmt.Sprintf("correct, but %s spans min_speedup %g; more rounds or a quieter machine would narrow it",
			subject(gates[i]), least)
	}
	if *overall.Low > 1 {
		return report.Faster, fmt.Sprintf("%sx faster than the reference (%s to %s)",
			report.Ratio(*overall.Speedup), report.Ratio(*overall.Low), report.Ratio(*overall.High))
	}
	return report.Correct, fmt.Sprintf("correct, and %s meets min_speedup %g, though no gain is proved", overall, least)
}
