//go:build cgo

package cuda

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kbench-dev/kbench/internal/tensor"
)

func TestEveryPairOfBytesComparesAsInGo(t *testing.T) {
	d := open(t)
	got, want := make([]byte, 1<<16), make([]byte, 1<<16)
	for i := range got {
		got[i], want[i] = byte(i), byte(i>>8)
	}
	for _, element := range []tensor.Type{tensor.Float8E4M3, tensor.Float8E5M2, tensor.Int8, tensor.Uint8, tensor.Float4Pair, tensor.Bool} {
		for _, tolerance := range []tensor.Tolerance{{OneStep: true}, {Rtol: 0.2, Atol: 1}, {Rtol: 0.2, Atol: 1, Either: true}, {Atol: 3, OneStep: true, Matched: 0.01, Cap: 30}} {
			d.checkAgainstGo(element, got, want, tolerance)
		}
	}
}

func TestSpecialComplexValuesCompareAsInGo(t *testing.T) {
	d := open(t)
	values := []float64{0, 1, 1.2, 1e-200, -math.MaxFloat64, math.Inf(1), math.Inf(-1), math.NaN()}
	for _, element := range []tensor.Type{tensor.Complex64, tensor.Complex128} {
		var got, want []byte
		for i := range 1 << 12 {
			got = append(got, encode(element.Part(), values[i&7], values[i>>3&7])...)
			want = append(want, encode(element.Part(), values[i>>6&7], values[i>>9])...)
		}
		for _, tolerance := range append(tolerances, tensor.Tolerance{Rtol: 0.15, Matched: 0.01, Cap: 1}) {
			d.checkAgainstGo(element, got, want, tolerance)
		}
	}
}

func TestMatchedAndCapAgreeWithGo(t *testing.T) {
	d := open(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, element := range tensor.Types {
		const elements = 2500
		fills, size := checkedFills(element), element.Size()
		want := (&Draw{Type: element, Fill: fills[len(fills)-1]}).onHost(0, elements*size)
		for _, unwritten := range []int{0, 1, 30} {
			for _, poison := range tensor.Poisons {
				got := slices.Clone(want)
				for range 20 {
					got[random.IntN(len(got))] ^= 1 << random.IntN(4)
				}
				for range unwritten {
					copy(got[size*random.IntN(elements):], bytes.Repeat([]byte{poison}, size))
				}
				d.checkAgainstGo(element, got, want, tensor.Tolerance{
					Atol: float64(random.IntN(2)), Matched: []float64{0.9, 0.999}[random.IntN(2)], Cap: float64(3 * random.IntN(2)),
				})
			}
		}
	}
}

func TestSampleKeepsBothPartsOfAComplexElement(t *testing.T) {
	d := open(t)
	for _, element := range []tensor.Type{tensor.Complex64, tensor.Complex128} {
		sample, allFinite, err := d.Sample(d.upload(element, encode(element.Part(), 0, 0, 0, 2, 1, math.NaN(), 3, 4)))
		if err != nil || allFinite || !bytes.Equal(sample, encode(element.Part(), 0, 2, 3, 4)) {
			t.Errorf("%s: got %x, %v and %v", element, sample, allFinite, err)
		}
	}
}
