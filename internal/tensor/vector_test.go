package tensor

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

func plainly[T any](f func() T) T {
	defer func(was bool) { vectorised = was }(vectorised)
	vectorised = false
	return f()
}

func TestASeedGivesTheSameInputsOnEveryProcessor(t *testing.T) {
	for _, typ := range floatTypes {
		for _, fill := range []Fill{{Kind: Normal, Offset: 0.3, Scale: 1.7}, {Kind: Uniform, Offset: -0.1, Scale: 3.3}} {
			for _, n := range []int{1, 7, 8, 9, 100_003} {
				draw := func() []byte {
					array := make([]byte, n*typ.Size())
					NewGenerator([32]byte{byte(n)}).Fill(array, typ, fill)
					return array
				}
				if !bytes.Equal(draw(), plainly(draw)) {
					t.Errorf("%d of %v, %s", n, typ, fill.Kind)
				}
			}
		}
	}
}

func TestFirstMismatchFollowsTheRuleAtEveryPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	odd := []float64{0, 1, 1.125, 1.25, 1.5, -1, 6e4, math.NaN(), math.Inf(1), math.Inf(-1)}
	for range 4000 {
		typ, n := floatTypes[random.IntN(len(floatTypes))], 1+random.IntN([]int{40, 3 * chunk}[random.IntN(2)])
		tol := Tolerance{Rtol: 0.125 * float64(random.IntN(2)), Atol: 0.125 * float64(random.IntN(2))}
		want := make([]byte, n*typ.Size())
		NewGenerator([32]byte{}).Fill(want, typ, Fill{Kind: Normal, Scale: 1})
		got := bytes.Clone(want)
		for range 3 {
			at := random.IntN(n) * typ.Size()
			copy(got[at:], array(typ, odd[random.IntN(len(odd))]))
			copy(want[at:], array(typ, odd[random.IntN(len(odd))]))
		}
		first := -1
		for i := n - 1; i >= 0; i-- {
			if !tol.allows(floatError(typ.Float(got, i), typ.Float(want, i))) {
				first = i
			}
		}
		find := func() int { return FirstMismatch(got, want, typ, tol) }
		if fast, plain := find(), plainly(find); fast != first || plain != first {
			t.Fatalf("%d of %v with %v: found %d and %d, want %d", n, typ, tol, fast, plain, first)
		}
	}
}

func BenchmarkFillAndCompare(b *testing.B) {
	const n = 1 << 14
	for _, typ := range floatTypes {
		got, want, g := make([]byte, n*typ.Size()), make([]byte, n*typ.Size()), NewGenerator([32]byte{})
		for _, kind := range []string{Uniform, Normal} {
			b.Run(fmt.Sprint(typ, "/", kind), func(b *testing.B) {
				for b.Loop() {
					g.Fill(got, typ, Fill{Kind: kind, Scale: 1})
				}
			})
		}
		g.Fill(want, typ, Fill{Kind: Normal, Scale: 1})
		b.Run(fmt.Sprint(typ, "/compare"), func(b *testing.B) {
			for b.Loop() {
				FirstMismatch(got, want, typ, Tolerance{Atol: 100})
			}
		})
	}
}
