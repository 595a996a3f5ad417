package tensor

// IsInteger reports whether t is a signed or an unsigned integer. Bool is neither.
func (t Type) IsInteger() bool {
	return t.isSigned() || t == Uint8 || t == Uint16 || t == Uint32 || t == Uint64
}

func firstIntegerMismatch(got, want []byte, t Type, tol Tolerance) int {
	for i := range len(got) / t.Size() {
		if g, w := t.load(got, i), t.load(want, i); g != w && !tol.allows(t.integerError(g, w)) {
			return i
		}
	}
	return -1
}

func distance(a, b uint64) float64 { return float64(max(a, b) - min(a, b)) }
