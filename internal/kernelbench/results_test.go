package kernelbench

import (
	"math"
	"strings"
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

func TestACheatIsNotCorrect(t *testing.T) {
	r := report.Record{Candidate: "level_1_problem_3_sample_0_kernel.py", Compiled: new(true), Correct: new(false)}
	r.Conclude(report.Tampered, "caught")
	results := Results{}
	results.Add(r)
	text, err := results.JSON()
	if err != nil || !strings.Contains(string(text), `"correctness": false`) || !strings.Contains(results.Summary(), "fast_0    0.000") {
		t.Error(string(text), results.Summary(), err)
	}
}
