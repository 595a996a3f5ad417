package tensor

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
)

func encoded(t Type, values ...float64) (data []byte) {
	for _, v := range values {
		data = append(data, binary.LittleEndian.AppendUint64(nil, t.Bits(v))[:t.Size()]...)
	}
	return data
}

func TestLargestErrors(t *testing.T) {
	for _, element := range []Type{Float64, Float32, Float16, BFloat16} {
		got, want := encoded(element, 1, 20, 0.5, math.NaN(), math.Inf(1)), encoded(element, 1, 16, 0, 3, math.Inf(1))
		for atol, largest := range map[float64]Largest{0: {4, 0.25}, 0.25: {4, 2}} {
			if found := LargestErrors(got, want, element, Tolerance{Atol: atol}); found != largest {
				t.Errorf("%s at atol %g: got %v, want %v", element, atol, found, largest)
			}
		}
	}
}

func TestEitherTakesTheGreaterBoundAndNotTheSum(t *testing.T) {
	for _, element := range []Type{Float64, Float32, Float16} {
		for _, c := range []struct {
			got, want float64
			passes    bool
		}{{2, 1, true}, {2.125, 1, false}, {5, 4, true}, {5.5, 4, false}, {20, 16, true}, {20.5, 16, false}} {
			values := slices.Repeat([]float64{c.want}, 40) // enough for the vector routines
			want := encoded(element, values...)
			values[19] = c.got
			got := encoded(element, values...)
			bySum := FirstMismatch(got, want, element, Tolerance{Rtol: 0.25, Atol: 1})
			byEither := FirstMismatch(got, want, element, Tolerance{Rtol: 0.25, Atol: 1, Either: true})
			if bySum >= 0 || (byEither < 0) != c.passes {
				t.Errorf("%s, %+v: the first mismatch is %d by the sum, and %d by either", element, c, bySum, byEither)
			}
		}
	}
}
