package verifier

import (
	"iter"
	"math"
	"slices"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// A reference rounds too. Unless the spec sets a tolerance, a candidate may be off by errorFactor
// times as much as the reference itself is. The self-test measures that once for each case, which
// settles nearly all calls, and a call that still fails has it measured on its own inputs.

const errorFactor = 3

// mostAtol bounds what the reference's usual error can add to a tolerance. A larger one is no longer rounding.
func (a *argument) mostAtol() float64 { return a.magnitude * min(100*a.binding.Rtol, 0.25) }

// isOneStep reports whether an error is a float8's last rounding, which its tolerance already allows for.
func (a *argument) isOneStep(err, magnitude float64) bool {
	return a.binding.OneStep && err <= a.binding.Rtol*magnitude
}

// errorSample holds the baseline's errors in one output, over several calls.
type errorSample struct {
	// Each is an element's error, less what rtol allows for: times errorFactor, and as it is.
	scaled, plain []float64
	worst         float64 // of scaled, among all the elements
}

func (e *errorSample) add(got, want []byte, arg *argument) {
	const perCall = 1 << 13
	step, i := len(got)/arg.elementType.Size()/perCall|1, 0
	for err, magnitude := range tensor.Errors(got, want, arg.elementType) {
		var allowed float64
		if err > 0 && magnitude <= math.MaxFloat64 {
			allowed = arg.binding.Rtol * magnitude
		}
		if arg.isOneStep(err, magnitude) {
			err = 0
		}
		e.worst = max(e.worst, errorFactor*err-allowed)
		if i%step == 0 {
			e.scaled, e.plain = append(e.scaled, errorFactor*err-allowed), append(e.plain, err-allowed)
		}
		i++
	}
}

// atolFor returns the atol that covers the errors. A few huge ones do not count, as they come from
// a comparison that went the other way, and would let every element be that far off.
func (e *errorSample) atolFor(arg *argument) float64 {
	if len(e.scaled) == 0 {
		return 0
	}
	slices.Sort(e.scaled)
	nearlyAll := e.scaled[len(e.scaled)*99/100]
	return min(e.worst, 4*nearlyAll, arg.mostAtol())
}

// shareBeyond returns the share of the baseline's elements that would fail with an atol.
func (e *errorSample) shareBeyond(atol float64) float64 {
	var beyond int
	for _, err := range e.plain {
		if err > atol {
			beyond++
		}
	}
	return float64(beyond) / float64(max(len(e.plain), 1))
}

// allowance is what the reference's own error in one call excuses in one output.
type allowance struct {
	atol float64
	// elements bounds those that may need it. So one element that the reference itself gets
	// far wrong, as where a comparison goes the other way, does not excuse all the others.
	elements int
}

// allowanceFor takes the reference's error in each element, and that element's magnitude.
func allowanceFor(arg *argument, errors iter.Seq2[float64, float64]) (a allowance) {
	var farOff int
	for err, magnitude := range errors {
		if err > max(magnitude, arg.magnitude)/4 {
			farOff++
		}
		if !math.IsInf(err, 0) && !arg.isOneStep(err, magnitude) && errorFactor*err > arg.tolerance.Atol+arg.tolerance.Rtol*magnitude {
			a.atol = max(a.atol, errorFactor*err)
			a.elements += 2
		}
	}
	if farOff > arg.elements()/2 { // the two answers are not to the same question
		return allowance{}
	}
	return a
}

func (a allowance) excuses(got, want []byte, arg *argument) bool {
	wider := arg.tolerance
	wider.Atol = max(wider.Atol, a.atol)
	needing, _ := tensor.Survey(got, want, arg.elementType, arg.tolerance)
	return needing <= a.elements && tensor.FirstMismatch(got, want, arg.elementType, wider) < 0
}

// nearest returns, for each element of got, the closest of several answers' elements.
func nearest(got []byte, answers [][]byte, t tensor.Type) []byte {
	merged, size := slices.Clone(answers[0]), t.Size()
	least := make([]float32, len(got)/size)
	for number, answer := range answers {
		i := 0
		for err := range tensor.Errors(got, answer, t) {
			if number == 0 || float32(err) < least[i] {
				least[i] = float32(err)
				copy(merged[i*size:][:size], answer[i*size:])
			}
			i++
		}
	}
	return merged
}
