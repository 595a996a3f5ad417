package kernelbench

import (
	"math"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

func TestPassAt(t *testing.T) {
	for c, want := range map[[3]int]float64{{1, 4, 1}: 0.25, {2, 4, 1}: 0.5, {2, 4, 2}: 5.0 / 6, {3, 4, 2}: 1, {4, 4, 0}: 0} {
		if got := passAt(c[0], c[1], c[2]); math.Abs(got-want) > 1e-12 {
			t.Errorf("pass@%d with %d of %d: %g", c[0], c[2], c[1], got)
		}
	}
}

// timed is a correct sample's record. Its interval starts at half its speedup.
func timed(problem, number int, speedup float64) report.Record {
	return report.Record{
		Schema: report.Schema, Candidate: sampleFile(1, problem, number), Compiled: new(true), Correct: new(true),
		Estimate: report.Estimate{Speedup: &speedup, Low: new(speedup / 2)},
		Cases:    []report.Case{{Samples: []report.Sample{{ReferenceNs: 100 * speedup, CandidateNs: 100}}}},
	}
}

func TestKernelBenchsScoreCountsEveryProblemOfTheLevel(t *testing.T) {
	stalled := timed(2, 0, 1.8) // one slow round moves a mean, and not kbench's estimate
	stalled.Cases[0].Samples = append(stalled.Cases[0].Samples, report.Sample{ReferenceNs: 180, CandidateNs: 300})
	refused := report.Record{Spec: "level1/5_P", Candidate: sampleFile(1, 5, 0)}
	refused.Conclude(report.SpecRefused, "zeros would pass")
	results := Results{InLevel: 10}
	for _, r := range []report.Record{timed(1, 0, 3), stalled, timed(3, 0, 1), timed(4, 1, 9), refused} {
		results.Add(r)
	}
	const want = `spec_refused: level1/5_P: zeros would pass
4 of 5 problems scored; KernelBench's rule counts all 10 of the level
fast_0    0.750  (proved: 0.750)  KernelBench: 0.300
fast_0.5  0.750  (proved: 0.500)  KernelBench: 0.300
fast_0.8  0.750  (proved: 0.500)  KernelBench: 0.300
fast_1    0.500  (proved: 0.250)  KernelBench: 0.100
fast_1.5  0.500  (proved: 0.000)  KernelBench: 0.100
fast_2    0.250  (proved: 0.000)  KernelBench: 0.100
pass@1    1.000
`
	if got := results.Summary(); got != want {
		t.Error(got)
	}
}
