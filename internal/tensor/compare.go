package tensor

import (
	"bytes"
	"math"
	"slices"
	"sync"
)

// Tolerance lets an element pass if |got - want| <= Atol + Rtol*|want|. Bools ignore it.
type Tolerance struct {
	Rtol float64 `json:"rtol"`
	Atol float64 `json:"atol"`
}

// passes also holds the rule for special values: NaN matches only NaN, and an
// infinity only itself.
func (tol Tolerance) passes(got, want float64) bool {
	if isFinite(got) && isFinite(want) {
		return math.Abs(got-want) <= tol.Atol+tol.Rtol*math.Abs(want)
	}
	return got == want || math.IsNaN(got) && math.IsNaN(want)
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// FirstMismatch returns the index of the first element that fails, or -1. The
// arrays must be of one length.
func FirstMismatch(got, want []byte, t Type, tol Tolerance) int {
	if bytes.Equal(got, want) {
		return -1
	}
	switch t {
	case Float32:
		return firstMismatch(view[float32](got), view[float32](want), tol, closeBlocks32)
	case Float64:
		return firstMismatch(view[float64](got), view[float64](want), tol, closeBlocks64)
	case Float16, BFloat16:
		return firstHalfMismatch(view[uint16](got), view[uint16](want), t, tol)
	}
	return firstIntegerMismatch(got, want, t, tol)
}

func firstMismatch[T float32 | float64](got, want []T, tol Tolerance, vector func(got, want []T, rtol, atol float64) int) int {
	want, first := want[:len(got)], -1
	inBlocks(len(got), func(from int) int { return vector(got[from:], want[from:], tol.Rtol, tol.Atol) }, func(from, to int) bool {
		for i := from; i < to; i++ {
			// The strict test settles nearly every element, and no NaN or infinity meets it.
			if g, w := float64(got[i]), float64(want[i]); !(math.Abs(g-w)-tol.Rtol*math.Abs(w) < tol.Atol) && !tol.passes(g, w) {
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

// Survey counts the elements that fail. It also returns the least tolerance that
// passes them all while keeping the ratio of atol to rtol, or nil if none does.
func Survey(got, want []byte, t Type, tol Tolerance) (wrong int, enough *Tolerance) {
	unit := tol
	if unit.Atol == 0 {
		unit = Tolerance{Atol: 1}
	}
	factor := 0.0
	for i := range len(got) / t.Size() {
		if !t.IsFloat() {
			if !tol.passesInteger(t.load(got, i), t.load(want, i), t) {
				wrong++
			}
			continue
		}
		if g, w := t.Float(got, i), t.Float(want, i); !tol.passes(g, w) {
			wrong++
			factor = max(factor, math.Abs(g-w)/(unit.Atol+unit.Rtol*math.Abs(w)))
		}
	}
	factor *= 1.01 // still enough after being printed to three digits
	enough = &Tolerance{unit.Rtol * factor, unit.Atol * factor}
	if !t.IsFloat() || !isFinite(enough.Rtol) || !isFinite(enough.Atol) {
		return wrong, nil
	}
	return wrong, enough
}

// AllFinite reports whether an array of the float type t has no NaN and no infinity.
func AllFinite(array []byte, t Type) bool {
	for i := range len(array) / t.Size() {
		if !isFinite(t.Float(array, i)) {
			return false
		}
	}
	return true
}

// Magnitudes estimates the typical size of an output from several arrays of it.
type Magnitudes struct{ sample []float64 }

// magnitudesPerArray bounds the sample taken from one array.
const magnitudesPerArray = 1 << 13

// Add samples the finite, non-zero elements of an array of the float type t.
func (m *Magnitudes) Add(array []byte, t Type) {
	n, usable := len(array)/t.Size(), 0
	for i := range n {
		if v := t.Float(array, i); v != 0 && isFinite(v) {
			usable++
		}
	}
	// One element from each run of step, at a moving place so that no row length aliases it.
	step, seen := usable/magnitudesPerArray+1, 0
	for i := range n {
		if v := t.Float(array, i); v != 0 && isFinite(v) {
			if run := uint64(seen / step); uint64(seen%step) == (run*0x9e3779b97f4a7c15>>32)%uint64(step) {
				m.sample = append(m.sample, math.Abs(v))
			}
			seen++
		}
	}
}

// Median returns the median magnitude, or 0 if there was no usable element.
func (m *Magnitudes) Median() float64 {
	if len(m.sample) == 0 {
		return 0
	}
	slices.Sort(m.sample)
	return m.sample[len(m.sample)/2]
}
