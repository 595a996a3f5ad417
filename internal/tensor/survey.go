package tensor

import "bytes"

// Findings is all that a comparison of two arrays finds.
type Findings struct {
	First    int // as FirstMismatch gives it
	Wrong    int // the elements that fail, excused or not
	OverCap  int // those of them that are beyond Cap, and not Unusable
	Unusable int // those of them that are unwritten, NaN or infinite
	// Enough is the least tolerance that passes them all while keeping the ratio of atol to rtol, or nil if none does.
	Enough *Tolerance
}

// Examine compares every element.
func Examine(got, want []byte, t Type, tol Tolerance) Findings {
	return tallyOf(got, want, t, tol.For(t)).Conclude(t, tol)
}

// Survey returns the Wrong and the Enough that Examine finds.
func Survey(got, want []byte, t Type, tol Tolerance) (wrong int, enough *Tolerance) {
	found := Examine(got, want, t, tol)
	return found.Wrong, found.Enough
}

// Tally is what one pass over two arrays counts, on the host or on a GPU.
type Tally struct {
	Elements int
	Wrong    Count
	OverCap  Count
	Unusable Count
	// Suspect counts the wrong elements of under four bytes that look unwritten, and may do so by chance.
	Suspect Count
	// Excess is the greatest error of a wrong element, in multiples of the tolerance's Unit.
	Excess float64
}

// Count is a number of elements, and the index of the first if there is one.
type Count struct{ N, First int }

func (c *Count) add(index int) { *c = c.plus(Count{1, index}) }

func (c Count) plus(other Count) Count {
	if c.N == 0 || other.N > 0 && other.First < c.First {
		c.First = other.First
	}
	return Count{c.N + other.N, c.First}
}

// tallyRun is how many elements the fast comparison may clear at a time.
const tallyRun = 64

func tallyOf(got, want []byte, t Type, tol Tolerance) Tally {
	size, unit, errorAt := t.Size(), tol.Unit(), t.errorsOf(got, want)
	tally := Tally{Elements: len(got) / size}
	for from := 0; from < tally.Elements; from += tallyRun {
		to := min(from+tallyRun, tally.Elements)
		first := firstFailure(got[from*size:to*size], want[from*size:to*size], t, tol)
		for i := from + first; first >= 0 && i < to; i++ {
			err, magnitude := errorAt(i)
			isOverCap := tol.Cap > 0 && err > tol.Cap
			if !isOverCap && (tol.allows(err, magnitude) || tol.OneStep && t.float8().areNeighbours(got[i], want[i])) {
				continue
			}
			tally.Wrong.add(i)
			tally.Excess = max(tally.Excess, err/unit.bound(magnitude))
			switch {
			case t.isUnusable(got, i):
				tally.Unusable.add(i)
			case isOverCap:
				tally.OverCap.add(i)
			case t.isSuspect(got, want, i):
				tally.Suspect.add(i)
			}
		}
	}
	return tally
}

// Poisons fill an output before the call that must write it. As floats of 16 bits or more these bytes are NaN,
// huge, and huge and negative. The first says nothing of an integer, since -1 is a common answer.
var Poisons = [...]byte{0xff, 0x7a, 0xfa}

func isPoison(element []byte) bool {
	return (element[0] == Poisons[1] || element[0] == Poisons[2]) && bytes.Count(element, element[:1]) == len(element)
}

// isUnusable reports whether a wrong element is no answer at all.
func (t Type) isUnusable(got []byte, i int) bool {
	size := t.Size()
	return t.IsFloat() && !isFinite(t.Float(got, i)) || t == Bool && got[i] > 1 || size >= 4 && isPoison(got[i*size:][:size])
}

// isSuspect leaves out near misses, which crowd around the poison wherever the right answers do.
func (t Type) isSuspect(got, want []byte, i int) bool {
	const nearMiss = 8
	size := t.Size()
	return size < 4 && isPoison(got[i*size:][:size]) && distance(t.load(got, i), t.load(want, i)) > nearMiss
}

// Conclude applies a tolerance's rules to the tally that was made with it.
func (tally Tally) Conclude(t Type, tol Tolerance) Findings {
	tol = tol.For(t)
	// One arbitrary byte in 128 is a poison. Eight bytes of it, beyond one wrong element in eight, are no chance.
	if (tally.Suspect.N-tally.Wrong.N/8)*t.Size() >= 8 {
		tally.Unusable = tally.Unusable.plus(tally.Suspect)
	}
	found := Findings{First: -1, Wrong: tally.Wrong.N, OverCap: tally.OverCap.N, Unusable: tally.Unusable.N}
	switch unexcused := tally.OverCap.plus(tally.Unusable); {
	case tol.Excuses() && unexcused.N > 0:
		found.First = unexcused.First
	case tally.Wrong.N > tol.Excused(tally.Elements):
		found.First = tally.Wrong.First
	}
	factor := tally.Excess * 1.01 // still enough after being printed to three digits
	enough := Tolerance{Rtol: tol.Unit().Rtol * factor, Atol: tol.Unit().Atol * factor}
	if t.IsFloat() && !tol.OneStep && found.OverCap == 0 && isFinite(enough.Rtol) && isFinite(enough.Atol) {
		found.Enough = &enough
	}
	return found
}
