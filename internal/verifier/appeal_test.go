package verifier

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// eachElement returns a model that has no weights, and whose inputs lie in [1, 2).
func eachElement(cost time.Duration, f func(i int, x float32) float32) code {
	m := vector(cost, func(_ *call, x, y []float32) {
		for i := range x {
			y[i] = f(i, x[i])
		}
	})
	m.prepare = vector(0, func(c *call, x, _ []float32) {
		random := rand.New(rand.NewPCG(binary.LittleEndian.Uint64(c.worker.header.seed[:]), uint64(c.position)))
		for i := range x {
			x[i] = 1 + random.Float32()
		}
	}).entry
	return m
}

// rounding doubles x, with an error of up to most that depends on x and on the order of the operations.
func rounding(most float32, order uint32) func(int, float32) float32 {
	return func(_ int, x float32) float32 {
		return 2*x + most*(float32(math.Float32bits(x)*(2654435761+2*order)>>16)/(1<<15)-1)
	}
}

var exactly = rounding(0, 0)

// withOracle returns a rig whose baseline computes f, while its oracle and its widest form are exact.
func withOracle(t *testing.T, p *problem.Problem, f func(int, float32) float32) (*rig, error) {
	p.Oracle = true
	reference := eachElement(ms, f)
	reference.oracle = eachElement(0, exactly).entry
	reference.widest = reference.oracle
	r := open(t, p)
	return r, r.selfTest(reference)
}

func onCPUAndGPU(t *testing.T, problemOf func() *problem.Problem, test func(t *testing.T, p *problem.Problem)) {
	t.Run("CPU", func(t *testing.T) { test(t, problemOf()) })
	t.Run("GPU", func(t *testing.T) { test(t, onGPU(problemOf())) })
}

func plainModel() *problem.Problem { return modelProblem() }

func expectCorrect(t *testing.T, r *rig, candidate code) {
	t.Helper()
	if err := r.failure(candidate); err != nil {
		t.Errorf("a right candidate failed: %v", err)
	}
}

func expectWrong(t *testing.T, r *rig, candidate code) {
	t.Helper()
	if f, is := errors.AsType[*Fault](r.failure(candidate)); !is || f.Side != problem.Candidate || f.Reason != report.WrongOutput {
		t.Errorf("want the candidate's wrong_output, got %+v", f)
	}
}

func TestFloatsAreJudgedAgainstTheBaselinesOwnError(t *testing.T) {
	onCPUAndGPU(t, plainModel, func(t *testing.T, p *problem.Problem) {
		r, err := withOracle(t, p, rounding(0.003, 0)) // five times the usual tolerance
		must(t, err)
		for _, f := range []func(int, float32) float32{rounding(0.003, 0), rounding(0.003, 1), exactly} {
			expectCorrect(t, r, eachElement(ms, f))
		}
		expectWrong(t, r, eachElement(ms, rounding(0.03, 1)))
	})
}

func TestABaselineThatIsFarFromTheOracleIsRefused(t *testing.T) {
	_, err := withOracle(t, modelProblem(), rounding(0.3, 0))
	expectFault(t, err, refusal("n=100",
		"the baseline itself disagrees with the oracle: in case n=100, #% of y is further off than rounding should put it"))
}

func TestASpecsOwnToleranceIsNeverWidened(t *testing.T) {
	p := modelProblem()
	p.Cases[0].Bindings[1].Atol = new(0.004)
	r, err := withOracle(t, p, rounding(0.003, 0))
	must(t, err)
	expectCorrect(t, r, eachElement(ms, rounding(0.003, 1)))
	expectWrong(t, r, eachElement(ms, rounding(0.008, 1)))
}

// flipping is far off wherever x is just above a threshold, as code is whose comparison goes the other way.
func flipping(f func(int, float32) float32, from, to float32) func(int, float32) float32 {
	return func(i int, x float32) float32 {
		if from <= x && x < to {
			return 0
		}
		return f(i, x)
	}
}

func TestWhereTheBaselineFlipsEitherAnswerIsRight(t *testing.T) {
	onCPUAndGPU(t, plainModel, func(t *testing.T, p *problem.Problem) {
		r, err := withOracle(t, p, flipping(exactly, 1.5, 1.503))
		must(t, err)
		expectCorrect(t, r, eachElement(ms, flipping(exactly, 1.5, 1.503)))
		expectCorrect(t, r, eachElement(ms, flipping(exactly, 1.5, 1.501)))
		// One element's large error excuses nothing in the others, though it is in the same call.
		expectWrong(t, r, vector(ms, func(_ *call, x, y []float32) {
			var offset float32
			for _, value := range x {
				if 1.5 <= value && value < 1.503 {
					offset = 0.01
				}
			}
			for i := range x {
				y[i] = 2*x[i] + offset
			}
		}))
	})
}

func TestAModelMayBeMoreAccurateThanItsReference(t *testing.T) {
	reference := eachElement(ms, rounding(0.003, 0))
	expectWrong(t, ready(t, modelProblem(), reference), eachElement(ms, exactly)) // its widest form is no better

	reference.widest = eachElement(0, exactly).entry
	r := ready(t, modelProblem(), reference)
	expectCorrect(t, r, eachElement(ms, exactly))
	expectCorrect(t, r, eachElement(ms, rounding(0.003, 1)))
	expectWrong(t, r, eachElement(ms, rounding(0.03, 1)))
}

func TestAModelThatFailsInFloat64IsStillJudged(t *testing.T) {
	reference := eachElement(ms, exactly)
	reference.widest = func(c *call) { c.worker.complain("not implemented for 'Double'") }
	r := ready(t, modelProblem(), reference)
	expectWrong(t, r, eachElement(ms, rounding(0.03, 1)))
	expectCorrect(t, r, eachElement(ms, exactly))
}

// sumProblem has the signature (float x[n], float y[1], n).
func sumProblem(n int, fill tensor.Fill) *problem.Problem {
	p := vectorProblem(n)
	p.Cases[0].Bindings[0].Fill, p.Cases[0].Bindings[1] = fill, binding(tensor.Float32, fill, 1)
	p.Rounds = 5
	return p
}

// reducing returns code for a sumProblem.
func reducing(f func(x []float32) float32) code {
	return code{entry: func(c *call) {
		c.spend(10 * ms)
		elements[float32](c, 1)[0] = f(elements[float32](c, 0)[:c.scalar(2)])
	}}
}

func sumOfSquares[T float32 | float64](x []float32) float32 {
	var sum T
	for _, value := range x {
		sum += T(value * value)
	}
	return float32(sum)
}

func TestASumMayBeMoreAccurateThanACompiledReference(t *testing.T) {
	// Small squares are lost beside the growing sum, which ends about 0.04% low.
	problemOf := func() *problem.Problem { return sumProblem(1<<20, tensor.Fill{Kind: tensor.Normal, Scale: 1}) }
	r := ready(t, problemOf(), reducing(sumOfSquares[float32]))
	expectCorrect(t, r, reducing(sumOfSquares[float64]))
	expectWrong(t, r, reducing(func(x []float32) float32 { return sumOfSquares[float64](x[len(x)/100:]) }))

	p := problemOf()
	p.Cases[0].Bindings[1].Atol = new(100.0) // the default's size, which the spec now insists on
	expectWrong(t, ready(t, p, reducing(sumOfSquares[float32])), reducing(sumOfSquares[float64]))
}

func TestRoundingThatIsTheTaskExcusesNothing(t *testing.T) {
	onCPUAndGPU(t, func() *problem.Problem { return vectorProblem(100) }, func(t *testing.T, p *problem.Problem) {
		// It scales exactly with its inputs, as a sum does.
		r := ready(t, p, eachElement(ms, func(_ int, x float32) float32 { return math.Float32frombits(math.Float32bits(2*x) &^ 0xffff) }))
		before := r.reference().requests[arena.ComputeExpected]
		expectWrong(t, r, doubling(ms))
		equal(t, "answers, with none on scaled inputs", r.reference().requests[arena.ComputeExpected]-before, 2)
	})
}

func TestAReferenceThatTurnsRandomIsBlamedInPlaceOfItsCopy(t *testing.T) {
	var isRandom bool
	random := doublingThen(ms, func(c *call, _, y []float32) {
		if isRandom {
			y[3] += float32(c.worker.calls)
		}
	})
	r := ready(t, vectorProblem(100), random)
	isRandom = true
	expectFault(t, r.failure(random), finding{problem.Reference, report.WrongOutput, report.StageWarmUp, "n=100",
		"it disagrees with itself in case n=100: on the same inputs, y[3] was # and then #"})
}

func TestACheckerThatRejectsTheReferenceBlamesNoCandidate(t *testing.T) {
	r, _ := withLenientChecker(t, "")
	r.checker = func() (Ruling, error) { return Ruling{Message: "not sorted"}, nil }
	expectFault(t, r.failure(doubling(ms)), finding{problem.Reference, report.WrongOutput, report.StageWarmUp, "n=100",
		"in case n=100, the spec's verifier says: not sorted"})
}
