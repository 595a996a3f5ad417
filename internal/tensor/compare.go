package tensor

import (
	"bytes"
	"math"
	"sync"
)

// FirstMismatch returns -1 if got is within the tolerance of want, and otherwise the index of the first element
// that fails. Where Matched excuses some, one that it could never excuse comes first. The arrays must be of one length.
func FirstMismatch(got, want []byte, t Type, tol Tolerance) int {
	first := firstFailure(got, want, t, tol.For(t))
	if first < 0 || !tol.Excuses() {
		return first
	}
	return Examine(got, want, t, tol).First
}

// firstFailure returns the index of the first element that fails or is beyond the cap, or -1.
func firstFailure(got, want []byte, t Type, tol Tolerance) int {
	if bytes.Equal(got, want) {
		return -1
	}
	first := firstTooFar(got, want, t, tol)
	if tol.Cap == 0 {
		return first
	}
	if first >= 0 {
		got, want = got[:first*t.Size()], want[:first*t.Size()]
	}
	if overCap := firstTooFar(got, want, t, Tolerance{Atol: tol.Cap}); overCap >= 0 {
		return overCap
	}
	return first
}

// firstTooFar ignores Matched and Cap.
func firstTooFar(got, want []byte, t Type, tol Tolerance) int {
	switch t {
	case Float32:
		return firstMismatch(view[float32](got), view[float32](want), tol, closeBlocks32)
	case Float64:
		return firstMismatch(view[float64](got), view[float64](want), tol, closeBlocks64)
	case Float16, BFloat16:
		return firstHalfMismatch(view[uint16](got), view[uint16](want), t, tol)
	case Float8E4M3, Float8E5M2:
		return firstFloat8Mismatch(got, want, t, tol)
	case Complex64:
		return firstComplexMismatch(view[complex64](got), view[complex64](want), tol)
	case Complex128:
		return firstComplexMismatch(view[complex128](got), view[complex128](want), tol)
	}
	return firstIntegerMismatch(got, want, t, tol)
}

func firstMismatch[T float32 | float64](got, want []T, tol Tolerance, vector func(got, want []T, rtol, atol float64) int) int {
	want, first := want[:len(got)], -1
	rtol, atol := tol.quick()
	inBlocks(len(got), func(from int) int { return vector(got[from:], want[from:], rtol, atol) }, func(from, to int) bool {
		for i := from; i < to; i++ {
			// The strict test settles nearly every element, and no NaN or infinity meets it.
			if g, w := float64(got[i]), float64(want[i]); !(math.Abs(g-w)-rtol*math.Abs(w) < atol) && !tol.allows(floatError(g, w)) {
				first = i
				return false
			}
		}
		return true
	})
	return first
}

func firstHalfMismatch(got, want []uint16, t Type, tol Tolerance) int {
	wide, values := widened.Get().(*[2 * chunk]float32), halfValues[t]()
	defer widened.Put(wide)
	for from := 0; from < len(got); from += chunk {
		n := min(chunk, len(got)-from)
		g, w := wide[:n], wide[n:2*n]
		for i := range n {
			g[i], w[i] = values[got[from+i]], values[want[from+i]]
		}
		if at := firstMismatch(g, w, tol, closeBlocks32); at >= 0 {
			return from + at
		}
	}
	return -1
}

// widened keeps garbage, and so collections, away from the verifier's clock.
var widened = sync.Pool{New: func() any { return new([2 * chunk]float32) }}

// halfValues tabulates each 16-bit type, all of whose values a float32 holds exactly.
var halfValues = map[Type]func() *[1 << 16]float32{Float16: tabulate(Float16), BFloat16: tabulate(BFloat16)}

func tabulate(t Type) func() *[1 << 16]float32 {
	return sync.OnceValue(func() *[1 << 16]float32 {
		var values [1 << 16]float32
		for bits := range values {
			values[bits] = float32(t.decode(uint64(bits)))
		}
		return &values
	})
}
