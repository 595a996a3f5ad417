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
	return &timedCase{testCase: &testCase{Case: problem.Case{Weight: weight}}, calls: [2]int{1, 1},
		times: slices.Repeat([][2]timing{{{billed: reference}, {billed: candidate}}}, 15)}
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
		if e := combine(c.timed, 20); math.Abs(*e.Speedup-c.speedup) > 1e-9 || math.Abs(*e.Low-c.low) > 1e-9 {
			t.Errorf("got %v and %v, want %v and %v", *e.Speedup, *e.Low, c.speedup, c.low)
		}
	}
}

func TestWorkLeftForTheProbeProvesNothing(t *testing.T) {
	c := steady(1, 80*us, 65*us) // the same code, which stops waiting for the GPU 15 us early
	for i := range c.times {
		c.times[i][problem.Reference].unbilled[probePhase], c.times[i][problem.Candidate].unbilled[probePhase] = 10*us, 15*us
	}
	c.extra = excess(c.times)
	if e := combine([]*timedCase{c}, 0); *e.Speedup < 1.2 || math.Abs(*e.Low-1) > 1e-9 {
		t.Error(e)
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

func TestCallsPerWindow(t *testing.T) {
	for perCall, want := range map[[2]float64][2]int{
		{100, 100}: {10, 10}, {400, 100}: {10, 10}, {100, 400}: {10, 10}, {500, 100}: {2, 10}, {100, 5000}: {10, 1}, {1, 2}: {64, 64},
	} {
		if got := callsPerWindow(perCall, 1000, 64); got != want {
			t.Errorf("%v ns: %v calls, want %v", perCall, got, want)
		}
	}
}

func TestOnlySlowCopiesAreBilled(t *testing.T) {
	for want, longer := range map[time.Duration][]time.Duration{
		0:      {-ms, ms, -ms, 2 * ms, ms, -2 * ms, 90 * ms, 0, ms},
		3 * ms: {3 * ms, 3 * ms, 2 * ms, 4 * ms, 3 * ms, -ms, 3 * ms, 3 * ms, 3 * ms},
	} {
		var rounds [][2]timing
		for _, by := range longer {
			rounds = append(rounds, [2]timing{{unbilled: [3]time.Duration{10 * ms, ms, 10 * ms}}, {unbilled: [3]time.Duration{10*ms + by, ms, ms}}})
		}
		if got := excess(rounds); got != want {
			t.Errorf("%v: billed %s", longer, got)
		}
	}
}

func TestWorkSpreadOverPhasesIsBilled(t *testing.T) {
	c := steady(1, 100*ms, ms)
	for i := range c.times {
		c.times[i][problem.Candidate].unbilled[i%3] = 99 * ms
	}
	if c.extra = excess(c.times); c.extra != 0 || *combine([]*timedCase{c}, 0).High != 1 {
		t.Error(c.extra, combine([]*timedCase{c}, 0))
	}
}
