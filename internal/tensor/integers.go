package tensor

// IsInteger reports whether t is a signed or an unsigned integer. Bool is neither.
func (t Type) IsInteger() bool {
	return t.isSigned() || t == Uint8 || t == Uint16 || t == Uint32 || t == Uint64
}

func firstIntegerMismatch(got, want []byte, t Type, tol Tolerance) int {
	for i := range len(got) / t.Size() {
		if g, w := t.load(got, i), t.load(want, i); g != w && !tol.passesInteger(g, w, t) {
			return i
		}
	}
	return -1
}

// passesInteger takes two elements' bits. It subtracts them as integers, since a float64
// cannot tell large neighbours apart.
func (tol Tolerance) passesInteger(got, want uint64, t Type) bool {
	if !t.IsInteger() {
		return got == want
	}
	var zero uint64
	if t.isSigned() { // with its sign bit flipped, a signed value sorts like an unsigned one
		zero = 1 << (8*t.Size() - 1)
	}
	got, want = got^zero, want^zero
	return distance(got, want) <= tol.Atol+tol.Rtol*distance(want, zero)
}

func distance(a, b uint64) float64 { return float64(max(a, b) - min(a, b)) }
