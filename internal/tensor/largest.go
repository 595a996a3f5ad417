package tensor

import "bytes"

// Largest is the greatest errors among some elements, leaving out those that are NaN or infinite.
type Largest struct {
	Abs float64 // |got - want|
	// Rel divides that by |want|, or by atol where that is more. Elements for which both are 0 are left out.
	Rel float64
}

// Join returns the largest errors of both.
func (l Largest) Join(other Largest) Largest {
	return Largest{max(l.Abs, other.Abs), max(l.Rel, other.Rel)}
}

func (l *Largest) add(err, magnitude, atol float64) {
	if err == 0 || !isFinite(err) {
		return
	}
	if err > l.Abs {
		l.Abs = err
	}
	if magnitude < atol {
		magnitude = atol
	}
	if rel := err / magnitude; rel > l.Rel && isFinite(rel) {
		l.Rel = rel
	}
}

// LargestErrors looks at every element. The arrays must be of one length.
func LargestErrors(got, want []byte, t Type, tol Tolerance) (l Largest) {
	atol := tol.For(t).Atol
	switch {
	case bytes.Equal(got, want):
	case t == Float32: // the usual types go without a call for each element
		wanted := view[float32](want)
		for i, g := range view[float32](got) {
			err, magnitude := floatError(float64(g), float64(wanted[i]))
			l.add(err, magnitude, atol)
		}
	case t == Float16 || t == BFloat16:
		wanted, values := view[uint16](want), halfValues[t]()
		for i, g := range view[uint16](got) {
			err, magnitude := floatError(float64(values[g]), float64(values[wanted[i]]))
			l.add(err, magnitude, atol)
		}
	default:
		for err, magnitude := range Errors(got, want, t) {
			l.add(err, magnitude, atol)
		}
	}
	return l
}
