package tensor

import "math"

// Tolerance says how far an array may be from the expected one. Its zero value asks for equal values.
type Tolerance struct {
	// An element passes if |got - want| <= Atol + Rtol*|want|.
	Rtol float64 `json:"rtol"`
	Atol float64 `json:"atol"`
	// Either has an element pass only if its error is within Atol alone, or within Rtol*|want| alone.
	Either bool `json:"either,omitempty"`
	// OneStep is for float8. An element then passes if it is within Atol or one rounding step, and Rtol
	// only tells how wide a step can be. No Rtol could do that: one step up from 1 is as far as two down.
	OneStep bool `json:"one_step,omitempty"`
	// Matched is the share of the elements that must pass, or 0 for all. It never excuses
	// one that is unwritten, or that is NaN or infinite and should not be.
	Matched float64 `json:"matched,omitempty"`
	// Cap is the largest |got - want| that any element may have, or 0 for no limit.
	Cap float64 `json:"cap,omitempty"`
}

// HasDistance reports whether elements of t can be nearly equal. Bools and packed values cannot.
func (t Type) HasDistance() bool { return t.IsFloat() || t.IsInteger() }

// For returns the parts of the tolerance that apply to a type.
func (tol Tolerance) For(t Type) Tolerance {
	if !t.HasDistance() {
		return Tolerance{Matched: tol.Matched}
	}
	tol.OneStep = tol.OneStep && t.IsFloat8()
	return tol
}

// Excuses reports whether Matched lets some elements fail.
func (tol Tolerance) Excuses() bool { return tol.Matched > 0 && tol.Matched < 1 }

// Excused returns how many of n elements may fail.
func (tol Tolerance) Excused(n int) int {
	if !tol.Excuses() {
		return 0
	}
	// The product may be off by a rounding, as 0.07 * 100 is. The quotient rounds as the spec's decimal did.
	needed := int(tol.Matched * float64(n))
	if needed < n && float64(needed)/float64(n) < tol.Matched {
		needed++
	}
	return n - needed
}

// allows applies Rtol and Atol to what Errors yields for an element.
func (tol Tolerance) allows(err, magnitude float64) bool {
	if tol.OneStep {
		return err <= tol.Atol
	}
	return err == 0 || isFinite(err) && err <= tol.bound(magnitude)
}

// bound returns the largest error that passes, in an element of some magnitude.
func (tol Tolerance) bound(magnitude float64) float64 {
	if tol.Either && tol.Rtol*magnitude > tol.Atol {
		return tol.Rtol * magnitude
	}
	if tol.Either {
		return tol.Atol
	}
	return tol.Atol + tol.Rtol*magnitude
}

// quick returns two parts whose sum is never more than bound. The fast comparisons can only add them.
func (tol Tolerance) quick() (rtol, atol float64) {
	if tol.Either {
		return tol.Rtol / 2, tol.Atol / 2
	}
	return tol.Rtol, tol.Atol
}

// Unit returns the tolerance in whose multiples a Tally measures its Excess.
func (tol Tolerance) Unit() Tolerance {
	if tol.Atol == 0 {
		return Tolerance{Atol: 1}
	}
	return Tolerance{Rtol: tol.Rtol, Atol: tol.Atol, Either: tol.Either}
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
