package e2e

import "testing"

// With an inout array, the verifier must keep both the inputs and an earlier answer.
func TestALargeArrayTakesThreeTimesItsSize(t *testing.T) {
	inFull(t)
	const arrayBytes = 320 << 20
	p := newProject(t, files{
		"reference.c": "void scale(long *x, long n) { for (long i = 0; i < n; i++) x[i] = 3 * x[i] + 1; }",
		"kbench.yaml": `{version: 1, language: c, reference: reference.c, entry: scale, rounds: 5, min_speedup: 0, cases: [{n: 40 * 2**20}],
  args: [{name: x, inout: int64, shape: [n], fill: {integers: [0, 1023]}}, {name: n, scalar: int64}]}`,
	})
	expectCorrect(t, p.judge([]string{"reference.c"}, "--out", "out")...)
	var peak float64
	for _, e := range p.events("out", "task_end") {
		if e["role"] == "verifier" {
			peak, _ = e["peak_memory"].(float64)
		}
	}
	if peak < 3*arrayBytes || peak > 3*arrayBytes+128<<20 {
		t.Errorf("the verifier took %.0f MiB", peak/(1<<20))
	}
}
