package tensor

import "math"

// IsComplex reports whether an element of t is a real part followed by an imaginary one.
func (t Type) IsComplex() bool { return t == Complex64 || t == Complex128 }

// Part returns the type of each part of a complex type. Any other type is its own part.
func (t Type) Part() Type {
	switch t {
	case Complex64:
		return Float32
	case Complex128:
		return Float64
	}
	return t
}

func (t Type) complexAt(array []byte, i int) complex128 {
	if t == Complex64 {
		return complex128(view[complex64](array)[i])
	}
	return view[complex128](array)[i]
}

// modulus is NaN if either part is, and otherwise infinite only if either part is.
// The GPU's kernels take the same steps, so that both round alike.
func modulus(z complex128) float64 {
	a, b := math.Abs(real(z)), math.Abs(imag(z))
	if !isFinite(a) || !isFinite(b) || a == 0 || b == 0 {
		return a + b
	}
	ratio := min(a, b) / max(a, b)
	return min(max(a, b)*math.Sqrt(1+float64(ratio*ratio)), math.MaxFloat64)
}

// complexError is floatError for complex numbers.
func complexError(got, want complex128) (err, magnitude float64) {
	g, w := modulus(got), modulus(want)
	switch {
	case isFinite(g) && isFinite(w):
		err = modulus(got - want)
	case got != want && (!math.IsNaN(g) || !math.IsNaN(w)):
		err = math.Inf(1)
	}
	return err, w
}

func firstComplexMismatch[T complex64 | complex128](got, want []T, tol Tolerance) int {
	rtol, atol := tol.quick()
	for i := range got {
		g, w := complex128(got[i]), complex128(want[i])
		// These bounds on the two moduli settle nearly every element, and no NaN or infinity meets them.
		mostError := math.Abs(real(g-w)) + math.Abs(imag(g-w))
		leastMagnitude := math.Abs(real(w))/2 + math.Abs(imag(w))/2
		if !(mostError-rtol*leastMagnitude < atol) && !tol.allows(complexError(g, w)) {
			return i
		}
	}
	return -1
}
