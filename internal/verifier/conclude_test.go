package verifier

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

func steady(weight float64, reference, candidate time.Duration) *timedCase {
	return &timedCase{testCase: &testCase{spec: problem.Case{Weight: weight}}, server: &server{level: sealed{}, problem: &problem.Problem{}}, calls: [2]int{1, 1},
		rounds: slices.Repeat([]round{{{billed: reference}, {billed: candidate}}}, 15)}
}

func TestOverheadNeverHelpsTheLowerBound(t *testing.T) {
	for _, c := range []struct {
		timed        []*timedCase
		speedup, low float64
	}{
		{[]*timedCase{steady(1, 2020, 1020)}, 2, 2000.0 / 1020},
		{[]*timedCase{steady(1, 2020, 30)}, 2000.0 / 27, 2000.0 / 30}, // at most a tenth comes off
		{[]*timedCase{steady(3, 16020, 1020), steady(1, 1020, 1020)}, 8, 8 / 1.02},
	} {
		for _, timed := range c.timed {
			timed.overhead = 20
		}
		if e := combine(c.timed, 4); math.Abs(*e.Speedup-c.speedup) > 1e-9 || math.Abs(*e.Low-c.low) > 1e-9 {
			t.Errorf("got %v and %v, want %v and %v", *e.Speedup, *e.Low, c.speedup, c.low)
		}
	}
}

func TestEachWayOfCombiningCases(t *testing.T) {
	for overall, want := range map[problem.Overall]float64{problem.Geomean: 2, problem.Total: 9.0 / 3, problem.Last: 0.5} {
		timed := []*timedCase{steady(1, 8000, 1000), steady(1, 1000, 2000)}
		timed[0].server.problem.Overall = overall
		if e := combine(timed, 4); math.Abs(*e.Speedup-want) > 1e-9 || math.Abs(*e.Low-want) > 1e-9 {
			t.Errorf("%s: got %v and %v, want %v", overall, *e.Speedup, *e.Low, want)
		}
	}
}

func TestDecide(t *testing.T) {
	between := func(low, high float64) report.Estimate {
		return report.Estimate{Speedup: new((low + high) / 2), Low: &low, High: &high}
	}
	for _, c := range []struct {
		low, high, least float64
		each             bool
		want             report.Reason
	}{
		{1.05, 1.2, 1.05, false, report.Faster}, {1.04, 9, 1.05, false, report.Inconclusive}, {0.9, 1.04, 1.05, false, report.NotFaster},
		{0.98, 1.1, 0.97, false, report.Correct}, {0.1, 0.2, 0, false, report.Correct},
		{2, 3, 1.05, true, report.NotFaster}, {2, 3, 0.85, true, report.Inconclusive}, {2, 3, 0.8, true, report.Faster},
	} {
		if got, message := decide(between(c.low, c.high), []report.Case{{Name: "c", Estimate: between(0.8, 0.9)}}, c.least, c.each); got != c.want {
			t.Errorf("%+v: %s: %s", c, got, message)
		}
	}
}
