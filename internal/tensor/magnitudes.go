package tensor

import (
	"math"
	"slices"
)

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
