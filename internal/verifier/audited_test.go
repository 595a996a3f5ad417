package verifier

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

func auditedProblem() *problem.Problem {
	p := vectorProblem(100)
	p.Level = problem.Audited
	return p
}

func TestAuditedTimingBillsOnlyTheCall(t *testing.T) {
	slowCopies := func(c code) code { return c.on(arena.CopyIn, func(w *fakeWorker) { w.clock.advance(20 * ms) }) }
	for _, gpu := range []bool{false, true} {
		p := auditedProblem()
		p.GPU = gpu
		r := ready(t, p, slowCopies(doubling(ms)))
		// Staged inputs are never copied back, so changing them earns no warning.
		result := r.result(slowCopies(doublingThen(500*us, func(_ *call, x, _ []float32) { clear(x) })))
		expectResult(t, result, report.Faster, twiceAsFast)
		c := result.Cases[0]
		equal(t, "times", [2]float64{c.ReferenceNs, c.CandidateNs}, [2]float64{1e6, 5e5})
		equal(t, "overhead and extra", [2]int64{c.OverheadNs, c.BilledExtraNs}, [2]int64{10e3, 0})
		equal(t, "suspect", result.Suspect, false)
		equal(t, "mirror", r.candidate().header.mirror == uint64(SharedBytes(p)), !gpu)
	}
}

func TestWorkDoneDuringTheCopyInMeetsSpoiledInputs(t *testing.T) {
	early := code{entry: func(c *call) { c.spend(us) }}.on(arena.CopyIn, func(w *fakeWorker) {
		w.repeat(doubling(0).entry, w.device())
	})
	expectFault(t, ready(t, auditedProblem(), doubling(ms)).failure(early), wrongOutput(report.StageWarmUp, "n=100",
		"y[#] is #, want #, in case n=100; # of 100 elements differ; tolerance {rtol: #, atol: #} would have passed them"))
}

func TestWorkLeftUntilAfterTheProbeIsTampering(t *testing.T) {
	late := code{entry: func(c *call) { c.spend(us) }}.on(arena.Probe, func(w *fakeWorker) {
		w.repeat(doubling(0).entry, w.device())
	})
	expectFault(t, ready(t, auditedProblem(), doubling(ms)).failure(late), finding{problem.Candidate, report.Tampered, report.StageWarmUp, "n=100",
		"its outputs were still changing after it said that it was done, in case n=100"})
}

func TestPatchesAndProbesAreSecret(t *testing.T) {
	var patches, probes []uint64
	var seen [][]byte
	candidate := doubling(ms)
	candidate.after = func(w *fakeWorker, op arena.Op) {
		switch op {
		case arena.CopyIn:
			equal(t, "chunks named before the call", w.header.chunkCount, 0)
		case arena.Call:
			patches = append(patches, w.header.chunkCount)
		case arena.Probe:
			probes = append(probes, w.header.chunkCount)
			var places []byte
			for _, chunk := range w.header.chunks {
				places = append(places, byte((chunk.offset-w.header.slots[1].offset)/arena.ChunkSize))
			}
			if slices.ContainsFunc(seen, func(earlier []byte) bool { return bytes.Equal(earlier, places) }) {
				t.Errorf("two windows were probed at %v", places)
			}
			seen = append(seen, places)
		}
	}
	ready(t, auditedProblem(), doubling(ms)).result(candidate)
	if !slices.Equal(slices.Compact(patches), []uint64{8}) || !slices.Equal(slices.Compact(probes), []uint64{16}) {
		t.Errorf("%v patches and %v probes", patches, probes)
	}
}

func TestWorkHiddenInAnUnbilledPhaseIsBilled(t *testing.T) {
	r := ready(t, auditedProblem(), doubling(ms))
	for _, phase := range []arena.Op{arena.CopyIn, arena.CopyOut} {
		result := r.result(doubling(100*us).on(phase, func(w *fakeWorker) { w.clock.advance(time.Duration(w.header.calls) * 900 * us) }))
		expectResult(t, result, report.NotFaster, "correct, but 1.00x (0.99 to 1.00) is below min_speedup 1.05",
			"in case n=100 its copies took longer than the reference's, and the difference was billed")
		equal(t, "calls", callsOf(result.Cases[0]), [2]int{3, 3})
		equal(t, "extra", result.Cases[0].BilledExtraNs, 2700e3)
	}
}

func TestAComplaintLeavesTheWorkerFrozen(t *testing.T) {
	r := ready(t, auditedProblem(), doubling(ms))
	for _, phase := range []arena.Op{arena.CopyIn, arena.Call, arena.Probe, arena.CopyOut} {
		err := r.failure(doubling(ms).on(phase, func(w *fakeWorker) { w.complain("it returned 2 outputs, want 1") }))
		expectFault(t, err, wrongOutput(report.StageWarmUp, "n=100", "it returned 2 outputs, want 1"))
		equal(t, "frozen", r.candidate().frozen, true)
	}
}

func TestRecheckShowsWhoSlowedTheReference(t *testing.T) {
	for name, c := range map[string]struct {
		beside, afterwards time.Duration // the reference's calls, which took 1 ms in the self-test
		suspect            bool
		want               Slowdown
	}{
		"nobody":            {ms, ms, false, Slowdown{WithCandidate: 1, Lasting: 1}},
		"the candidate":     {3 * ms, ms, true, Slowdown{WithCandidate: 3, Lasting: 1}},
		"it, but not much":  {1400 * us, ms, false, Slowdown{WithCandidate: 1.4, Lasting: 1}},
		"something lasting": {3 * ms, 3 * ms, true, Slowdown{WithCandidate: 1, Lasting: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			cost := ms
			r := ready(t, auditedProblem(), doublingThen(0, func(c *call, _, _ []float32) { c.spend(cost) }))
			cost = c.beside
			equal(t, "suspect", r.result(doubling(ms)).Suspect, c.suspect)
			cost = c.afterwards
			got, err := r.recheck()
			must(t, err)
			tenths := func(ratio float64) float64 { return math.Round(10*ratio) / 10 }
			equal(t, "slowdown", Slowdown{WithCandidate: tenths(got.WithCandidate), Lasting: tenths(got.Lasting)}, c.want)
			equal(t, "suspect at the speed that is now usual", r.result(doubling(ms)).Suspect, false)
		})
	}
}

func TestAReferenceThatFailsItsRecheck(t *testing.T) {
	r := ready(t, auditedProblem(), doubling(ms))
	r.result(doubling(ms))
	r.reference().dead = true
	_, err := r.recheck()
	expectFault(t, err, finding{problem.Reference, report.Crashed, report.StageTiming, "n=100", ""})
}

func TestASlowReferenceIsNotSuspectWhenSealed(t *testing.T) {
	cost := ms
	r := ready(t, vectorProblem(100), doublingThen(0, func(c *call, _, _ []float32) { c.spend(cost) }))
	cost = 3 * ms
	equal(t, "suspect", r.result(doubling(ms)).Suspect, false)
}

func TestWorkLeftForTheProbeProvesNothing(t *testing.T) {
	c := steady(1, 80*us, 65*us) // the same code, which stops waiting for the GPU 15 us early
	for i := range c.rounds {
		c.rounds[i][problem.Reference].unbilled[probePhase], c.rounds[i][problem.Candidate].unbilled[probePhase] = 10*us, 15*us
	}
	c.level = newAudited()
	c.steadyExtra = c.level.steadyExtra(c.rounds)
	if e := combine([]*timedCase{c}); *e.Speedup < 1.2 || math.Abs(*e.Low-1) > 1e-9 {
		t.Error(e)
	}
}

func TestOnlySlowCopiesAreBilled(t *testing.T) {
	for want, longer := range map[time.Duration][]time.Duration{
		0:      {-ms, ms, -ms, 2 * ms, ms, -2 * ms, 90 * ms, 0, ms},
		3 * ms: {3 * ms, 3 * ms, 2 * ms, 4 * ms, 3 * ms, -ms, 3 * ms, 3 * ms, 3 * ms},
	} {
		var rounds []round
		for _, by := range longer {
			rounds = append(rounds, round{{unbilled: phaseTimes{10 * ms, ms, 10 * ms}}, {unbilled: phaseTimes{10*ms + by, ms, ms}}})
		}
		if got := newAudited().steadyExtra(rounds); got != want {
			t.Errorf("%v: billed %s", longer, got)
		}
	}
}

func TestWorkSpreadOverPhasesIsBilled(t *testing.T) {
	c := steady(1, 100*ms, ms)
	for i := range c.rounds {
		c.rounds[i][problem.Candidate].unbilled[i%3] = 99 * ms
	}
	c.level = newAudited()
	c.steadyExtra = c.level.steadyExtra(c.rounds)
	if c.steadyExtra != 0 || *combine([]*timedCase{c}).High != 1 {
		t.Error(c.steadyExtra, combine([]*timedCase{c}))
	}
}
