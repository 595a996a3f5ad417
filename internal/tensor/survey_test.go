package tensor

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMatchedAndCap(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, typ := range []Type{Float64, Float32, Float16, BFloat16, Float8E5M2, Complex64, Complex128} {
		build := func(changes map[int]float64) (data []byte) {
			for i := range 200 {
				v, changed := changes[i]
				if !changed {
					v = 16
				}
				data = append(data, array(typ.Part(), v, 0)[:typ.Size()]...)
			}
			return data
		}
		for _, c := range []struct {
			name         string
			matched, cap float64
			got          map[int]float64
			want         Findings
		}{
			{"just enough", 0.99, 0, map[int]float64{3: 0, 150: 1024}, Findings{First: -1, Wrong: 2}},
			{"one too many", 0.99, 0, map[int]float64{3: 0, 70: 0, 199: 0}, Findings{First: 3, Wrong: 3}},
			{"all must pass", 1, 0, map[int]float64{70: 0}, Findings{First: 70, Wrong: 1}},
			{"at the cap", 0.99, 16, map[int]float64{3: 0}, Findings{First: -1, Wrong: 1}},
			{"over the cap", 0.99, 16, map[int]float64{3: 0, 150: 1024}, Findings{First: 150, Wrong: 2, OverCap: 1}},
			{"within rtol, over the cap", 0, 2, map[int]float64{130: 20}, Findings{First: 130, Wrong: 1, OverCap: 1}},
			{"within rtol", 0, 0, map[int]float64{130: 20}, Findings{First: -1}},
			{"NaN", 0.5, 0, map[int]float64{3: 0, 64: nan}, Findings{First: 64, Wrong: 2, Unusable: 1}},
			{"infinite", 0.5, 99, map[int]float64{199: -inf}, Findings{First: 199, Wrong: 1, Unusable: 1}},
		} {
			got, want, tol := build(c.got), build(nil), Tolerance{Rtol: 0.3, Matched: c.matched, Cap: c.cap}
			found := Examine(got, want, typ, tol)
			if found.OverCap > 0 && found.Enough != nil {
				t.Errorf("%s, %s: %+v is said to be enough", typ, c.name, found.Enough)
			}
			found.Enough = nil
			if first := FirstMismatch(got, want, typ, tol); found != c.want || first != c.want.First {
				t.Errorf("%s, %s: %+v, and a first mismatch at %d", typ, c.name, found, first)
			}
		}
	}
}

func TestSharesAreCountedAsTheirDecimalsRead(t *testing.T) {
	for percent := 1; percent <= 100; percent++ {
		for _, n := range []int{0, 1, 7, 100, 300, 4096, 1e9} {
			want := n * (100 - percent) / 100
			if got := (Tolerance{Matched: float64(percent) / 100}).Excused(n); got != want {
				t.Errorf("%d%% of %d excuses %d, want %d", percent, n, got, want)
			}
		}
	}
}

func TestMatchedDoesNotExcusePoison(t *testing.T) {
	for _, typ := range Types {
		for _, poison := range Poisons {
			unwritten, fails := 1, true
			switch {
			case typ == Bool || typ.IsFloat() && poison == 0xff:
			case poison == 0xff:
				fails = false
			case typ.Size() < 4:
				unwritten = 9
			}
			want := make([]byte, 1000*typ.Size())
			got := slices.Clone(want)
			for i := range unwritten {
				copy(got[(5+100*i)*typ.Size():], bytes.Repeat([]byte{poison}, typ.Size()))
			}
			if first := FirstMismatch(got, want, typ, Tolerance{Matched: 0.9}); (first == 5) != fails {
				t.Errorf("%s under %#x: mismatch at %d", typ, poison, first)
			}
		}
	}
}

func TestHonestBytesAreNotTakenForPoison(t *testing.T) {
	tol := Tolerance{Matched: 0.5}
	flat := bytes.Repeat([]byte{Poisons[1] - 1}, 100)
	if first := FirstMismatch(slices.Concat(bytes.Repeat(Poisons[1:2], 40), flat[40:]), flat, Uint8, tol); first >= 0 {
		t.Errorf("values that round the other way fail at %d", first)
	}
	random, want := rand.New(rand.NewPCG(1, 2)), make([]byte, 400)
	for call := range 5000 {
		got := make([]byte, len(want))
		for i := range call % 200 {
			got[i] = byte(random.Uint32())
		}
		if first := FirstMismatch(got, want, Uint8, tol); first >= 0 {
			t.Fatalf("%d arbitrary errors fail at %d", call%200, first)
		}
	}
}

func TestPackedValuesHaveNoDistance(t *testing.T) {
	if FirstMismatch([]byte{1, 2}, []byte{1, 3}, Float4Pair, Tolerance{Atol: 5}) != 1 ||
		FirstMismatch([]byte{1, 2}, []byte{1, 99}, Float4Pair, Tolerance{Matched: 0.5, Cap: 1}) != -1 {
		t.Error("only Matched should apply")
	}
}
