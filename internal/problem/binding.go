package problem

import (
	"cmp"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// Binding is what an argument is in one case.
type Binding struct {
	Shape []int
	Bytes int
	Fill  tensor.Fill
	Bits  uint64 // a scalar's value, encoded in its type
	Rtol  float64
	Atol  *float64 // nil leaves it to the verifier
}

// LetsIntegersDiffer reports whether two unequal integers could be within the tolerance.
func (b Binding) LetsIntegersDiffer() bool { return b.Rtol > 0 || b.Atol != nil && *b.Atol >= 1 }

// Tolerance is the parts of a tolerance that a spec sets.
type Tolerance struct{ Rtol, Atol *float64 }

// Covers reports whether a tolerance that names no argument applies to outputs of type t.
// Most are written for floats, and must not loosen the indices beside those, so integers need `rtol: 0`.
func (o Tolerance) Covers(t tensor.Type) bool {
	return t.IsFloat() || t.IsInteger() && o.Rtol != nil && *o.Rtol == 0
}

// Tolerate gives the binding a tolerance that is meant for this very output, which is of type t.
func (b *Binding) Tolerate(o Tolerance, t tensor.Type) {
	b.Rtol, b.Atol = *cmp.Or(o.Rtol, new(t.DefaultRtol())), o.Atol
}

// Tolerance returns the binding's tolerance, with defaultAtol where the spec sets none.
func (b Binding) Tolerance(defaultAtol float64) tensor.Tolerance {
	return tensor.Tolerance{Rtol: b.Rtol, Atol: *cmp.Or(b.Atol, &defaultAtol)}
}
