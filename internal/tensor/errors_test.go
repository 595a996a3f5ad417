package tensor

import (
	"math"
	"slices"
	"testing"
	"unsafe"
)

func arrayOf[T any](values ...T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

func TestErrors(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct {
		t                  Type
		got, want          []byte
		errors, magnitudes []float64
	}{
		{Float64, arrayOf(1, nan, inf, -inf, nan, 2), arrayOf(-2, nan, inf, inf, 3, nan), []float64{3, 0, 0, inf, inf, inf}, []float64{2, nan, inf, inf, 3, nan}},
		{Int8, arrayOf[int8](127, -1), arrayOf[int8](-128, 1), []float64{255, 2}, []float64{128, 1}},
		{Uint64, arrayOf[uint64](1<<63 + 1), arrayOf[uint64](1 << 63), []float64{1}, []float64{1 << 63}},
		{Bool, []byte{0, 1}, []byte{1, 1}, []float64{1, 0}, []float64{1, 1}},
	} {
		var errors, magnitudes []float64
		for err, magnitude := range Errors(c.got, c.want, c.t) {
			errors, magnitudes = append(errors, err), append(magnitudes, magnitude)
		}
		if slices.Compare(errors, c.errors) != 0 || slices.Compare(magnitudes, c.magnitudes) != 0 {
			t.Errorf("%s: errors %v and magnitudes %v, want %v and %v", c.t, errors, magnitudes, c.errors, c.magnitudes)
		}
	}
}

func TestCountNaN(t *testing.T) {
	array := arrayOf(1, math.NaN(), math.Inf(1), math.NaN())
	for elementType, want := range map[Type]int{Float64: 2, Int64: 0} {
		if got := CountNaN(array, elementType); got != want {
			t.Errorf("%s: %d, want %d", elementType, got, want)
		}
	}
}
