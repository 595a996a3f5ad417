package verifier

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// problemWithCheck has the answers 2x and -2x for each element.
func problemWithCheck(variants ...string) *problem.Problem {
	p := modelProblem(variants...)
	p.Rounds, p.Args[1].Checked = 5, true
	return p
}

func signedDoubling(cost time.Duration, sign float32, more func(c *call, x, y []float32)) code {
	return model(problem.Candidate, cost, func(c *call, x, y []float32) {
		for i := range x {
			y[i] = sign * 2 * x[i]
		}
		if more != nil {
			more(c, x, y)
		}
	})
}

func hasRightSize(x, y []float32) bool {
	return slices.EqualFunc(x, y, func(x, y float32) bool { return y == 2*x || y == -2*x })
}

// referenceWith returns a reference that has a check. Both of them spoil their inputs.
func referenceWith(check func(x, y []float32) bool) code {
	return signedDoubling(ms, 1, func(_ *call, x, _ []float32) { clear(x) }).on(arena.Check, func(w *fakeWorker) {
		memory := w.device()
		if w.header.staged != 0 {
			memory = w.memory
		}
		w.repeat(vector(0, func(c *call, x, y []float32) {
			if w.header.note == 0 && !check(x, y) {
				w.complain(fmt.Sprint(c.position, " not that \xff"))
			}
			clear(x)
		}).entry, memory)
	})
}

func TestACheckRulesOnTheTimedCalls(t *testing.T) {
	audited := problemWithCheck()
	audited.Level = problem.Audited
	for name, p := range map[string]*problem.Problem{"CPU": problemWithCheck(), "GPU": onGPU(problemWithCheck()), "audited": audited} {
		t.Run(name, func(t *testing.T) {
			r := ready(t, p, referenceWith(hasRightSize))
			result := r.result(signedDoubling(500*us, -1, nil))
			equal(t, "reason", result.Reason, report.Faster)
			equal(t, "checked calls", result.Cases[0].CheckedCalls, 5*result.Cases[0].CandidateCalls)

			onceWrong := signedDoubling(500*us, -1, func(c *call, _, y []float32) {
				if c.worker.calls == result.Cases[0].CheckedCalls {
					y[0] = 7
				}
			})
			expectFault(t, r.failure(onceWrong), wrongOutput(report.StageTiming, "n=100", "in case n=100, the problem's check says: not that \uFFFD"))

			// Zeros are right for the inputs as it leaves them.
			erasing := signedDoubling(us, 0, func(_ *call, x, _ []float32) { clear(x) })
			expectFault(t, r.failure(erasing), wrongOutput(report.StageWarmUp, "n=100", "in case n=100, the problem's check says: not that \uFFFD"))
		})
	}
}

func TestAnAnswerThatChangesBeforeItsCheckIsTampering(t *testing.T) {
	r := ready(t, onGPU(problemWithCheck()), referenceWith(hasRightSize))
	r.gpu.parallel = true
	expectFault(t, r.failure(offTheClock(r, false)), finding{problem.Candidate, report.Tampered, report.StageWarmUp, "n=100", stillChanging})
}

func TestAUselessCheckIsTheSpecsFault(t *testing.T) {
	for message, check := range map[string]func(x, y []float32) bool{
		"`check` rejects the reference's own answer in case n=100: not that \uFFFD": func(_, _ []float32) bool { return false },
		"`check` accepts a result that is all NaN in case n=100":                    func(x, y []float32) bool { return !(math.Abs(float64(y[0]-2*x[0])) > 0.1) },
		"`check` accepts a result whose bytes are all 0x7a in case n=100":           func(_, y []float32) bool { return y[0] > 2 },
		"a trivial answer would pass case n=100: a copy of x for y":                 func(x, y []float32) bool { return y[0] >= x[0] && y[0] <= 2*x[0] },
	} {
		expectFault(t, open(t, problemWithCheck()).selfTest(referenceWith(check)), refusal("n=100", message))
	}
}

func TestAllowTrivialLeavesAWarningAndStillRefusesACheckThatTakesAnything(t *testing.T) {
	p := problemWithCheck()
	p.AllowTrivial = true
	r := ready(t, p, referenceWith(func(x, y []float32) bool { return y[0] >= 0 && y[0] <= 2*x[0] }))
	equal(t, "warnings", fmt.Sprint(r.result(signedDoubling(ms, 1, nil)).Warnings), "[a trivial answer would pass case n=100: zeros for y]")

	r = ready(t, p, referenceWith(func(x, y []float32) bool { return y[0] > 1e30 || hasRightSize(x, y) }))
	equal(t, "warnings", fmt.Sprint(r.result(signedDoubling(ms, 1, nil)).Warnings),
		"[`check` accepts a result whose bytes are all 0x7a in case n=100, so a candidate that computes nothing could pass]")

	err := open(t, p).selfTest(referenceWith(func(_, _ []float32) bool { return true }))
	expectFault(t, err, refusal("n=100", "`check` accepts a result that is all NaN in case n=100"))
}

func TestNoCandidateIsBlamedWhereTheReferenceFailsTheCheckToo(t *testing.T) {
	var rejects func(x []float32) bool
	reference := referenceWith(func(x, y []float32) bool { return (rejects == nil || !rejects(x)) && hasRightSize(x, y) })
	r := ready(t, problemWithCheck("negated"), reference)

	rejects = func(x []float32) bool { return x[0] < -1.5 }
	equal(t, "on a variant", r.result(signedDoubling(500*us, 1, nil)).Reason, report.Faster)

	rejects = func(x []float32) bool { return x[0] > 0 }
	expectFault(t, r.failure(signedDoubling(ms, 1, nil)), finding{problem.Reference, report.WrongOutput, report.StageWarmUp, "n=100",
		"`check` rejects its own answer in case n=100: not that \uFFFD"})
}
