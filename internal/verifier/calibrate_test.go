package verifier

import (
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
)

func TestCallsPerWindow(t *testing.T) {
	for perCall, want := range map[[2]float64][2]int{
		{100, 100}: {10, 10}, {400, 100}: {10, 10}, {100, 400}: {10, 10}, {500, 100}: {2, 10}, {100, 5000}: {10, 1}, {1, 2}: {64, 64},
	} {
		if got := callsPerWindow(perCall, 1000, 64); got != want {
			t.Errorf("%v ns: %v calls, want %v", perCall, got, want)
		}
	}
}

func TestWindowsGrowWithTheOverhead(t *testing.T) {
	for overhead, want := range map[time.Duration]time.Duration{
		0: 3 * ms, 20 * us: 3 * ms, 100 * us: 5 * ms, 200 * us: 7 * ms, 400 * us: 10 * ms, 5 * ms: 50 * ms,
	} {
		c := &timedCase{server: &server{problem: &problem.Problem{MinSpeedup: 1.05}}, overhead: overhead}
		equal(t, overhead.String(), time.Duration(c.targetNs()), want)
	}
}
