package tensor

import (
	"bytes"
	"math"
	"slices"
	"testing"
)

func array(t Type, values ...float64) []byte {
	bits := make([]uint64, len(values))
	for i, v := range values {
		bits[i] = t.Bits(v)
	}
	data := make([]byte, t.Size()*len(values))
	map[int]func([]byte, []uint64){1: narrow[uint8], 2: narrow[uint16], 4: narrow[uint32], 8: narrow[uint64]}[t.Size()](data, bits)
	return data
}

var floatTypes = []Type{Float64, Float32, Float16, BFloat16}

func TestHalvesRoundTripAndRoundToEven(t *testing.T) {
	for _, typ := range []Type{Float16, BFloat16} {
		for bits := range uint64(1 << 16) {
			v, next := typ.decode(bits), typ.decode(bits+1)
			if !math.IsNaN(v) && typ.Bits(v) != bits {
				t.Fatalf("%s %#x reads as %g, which is stored as %#x", typ, bits, v, typ.Bits(v))
			}
			if isFinite(v) && isFinite(next) && typ.Bits((v+next)/2) != (bits+1)&^1 {
				t.Fatalf("%s: the tie after %#x goes to %#x", typ, bits, typ.Bits((v+next)/2))
			}
		}
	}
	if Float16.decode(0x7bff) != 65504 || Float16.decode(1) != 0x1p-24 || Float16.Holds(65520) || BFloat16.decode(0x3fc0) != 1.5 {
		t.Error("a known value is wrong")
	}
}

func TestComparisonRule(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, typ := range floatTypes {
		for _, c := range []struct {
			got, want float64
			passes    bool
		}{
			{6, 4, true}, {6.5, 4, false}, {2, 4, true}, {4, 2, false}, {1, 0, true}, {-1.5, 0, false},
			{nan, nan, true}, {nan, 1, false}, {1, nan, false}, {nan, inf, false},
			{inf, inf, true}, {-inf, inf, false}, {1000, inf, false}, {inf, 1000, false},
		} {
			// The first elements differ, so that the arrays are never simply equal.
			at := FirstMismatch(array(typ, 1, c.got), array(typ, 1.5, c.want), typ, Tolerance{Rtol: 0.25, Atol: 1})
			if (at == -1) != c.passes || at == 0 {
				t.Errorf("%s: got %g, want %g: mismatch at %d", typ, c.got, c.want, at)
			}
		}
	}
	if FirstMismatch([]byte{1, 0, 2, 1}, []byte{1, 0, 2, 0}, Int16, Tolerance{}) != 1 {
		t.Error("integers must be exact by default")
	}
}

func draw(t Type, f Fill, n int) []byte {
	data := make([]byte, n*t.Size())
	NewGenerator([32]byte{1}).Fill(data, t, f)
	return data
}

func TestNormalFill(t *testing.T) {
	const n = 400_000
	for _, typ := range floatTypes {
		data := draw(typ, Fill{Kind: Normal, Offset: 1, Scale: 2}, n)
		values := make([]float64, n)
		for i := range values {
			values[i] = (typ.Float(data, i) - 1) / 2
		}
		slices.Sort(values)
		for _, z := range []float64{-3.2, -2, -1, 0, 0.5, 2, 3.2} {
			below, _ := slices.BinarySearch(values, z)
			p := (1 + math.Erf(z/math.Sqrt2)) / 2
			if got := float64(below) / n; math.Abs(got-p) > 0.1*min(p, 1-p)+2e-4 {
				t.Errorf("%s: P(z < %g) = %g, want %g", typ, z, got, p)
			}
		}
		if distinct := len(slices.Compact(values)); typ.Size() > 2 && distinct < n*95/100 {
			t.Errorf("%s: only %d distinct values", typ, distinct)
		}
	}
}

func TestUniformAndIntegerFills(t *testing.T) {
	for _, typ := range floatTypes {
		data, sum := draw(typ, Fill{Kind: Uniform, Offset: -3, Scale: 2}, 10000), 0.0
		for i := range 10000 {
			if sum += typ.Float(data, i); typ.Float(data, i) < -3 || typ.Float(data, i) > -1 {
				t.Fatalf("%s: %g", typ, typ.Float(data, i))
			}
		}
		if math.Abs(sum/10000+2) > 0.03 {
			t.Errorf("%s: mean %g", typ, sum/10000)
		}
	}
	for _, typ := range []Type{Int8, Int16, Int32, Int64, Float32} {
		data, seen := draw(typ, Fill{Kind: Integers, Low: math.MaxUint64, Span: 2}, 300), map[string]bool{}
		for i := range 300 {
			seen[typ.Format(data, i)] = true
		}
		if len(seen) != 3 || !seen["-1"] || !seen["0"] || !seen["1"] {
			t.Errorf("%s in [-1, 1]: %v", typ, seen)
		}
	}
}

func TestFillsDependOnKeyAndPositionOnly(t *testing.T) {
	fill := Fill{Kind: Normal, Scale: 1}
	whole, parts, other := draw(Float32, fill, 5000), make([]byte, 20000), make([]byte, 20000)
	g := NewGenerator([32]byte{1})
	g.Fill(parts[:28], Float32, fill)
	g.Fill(parts[28:], Float32, fill)
	NewGenerator([32]byte{2}).Fill(other, Float32, fill)
	if !bytes.Equal(whole, parts) || bytes.Equal(whole, other) {
		t.Error("the stream does not follow its key")
	}
}

func TestMedianMagnitudeIgnoresZerosAndSpecials(t *testing.T) {
	var small, sparse Magnitudes
	small.Add(array(Float32, 0, 0, 0, math.NaN(), math.Inf(1), -1, 4, -2), Float32)
	values := make([]float64, 1<<20)
	values[12345] = 3
	sparse.Add(array(Float32, values...), Float32)
	if small.Median() != 2 || sparse.Median() != 3 || new(Magnitudes).Median() != 0 {
		t.Error(small.Median(), sparse.Median())
	}
}

// A worker chooses every byte of got.
func FuzzCompare(f *testing.F) {
	f.Add(array(Float32, 1, math.NaN(), 0, 0), array(Float32, 1.1, 2, 0, 0), uint8(0), 1e-3, 1e-6)
	f.Add(array(Float64, 1e308, 0), array(Float64, -1e308, 0), uint8(1), 0.0, 0.0)
	f.Fuzz(func(t *testing.T, got, want []byte, which uint8, rtol, atol float64) {
		typ, tol := Types[int(which)%len(Types)], Tolerance{Rtol: math.Abs(rtol), Atol: math.Abs(atol)}
		size := min(len(got), len(want)) / 16 * 16
		if got, want = slices.Clone(got[:size]), slices.Clone(want[:size]); !(tol.Rtol < 1e9 && tol.Atol < 1e9) {
			return
		}
		at := FirstMismatch(got, want, typ, tol)
		wrong, enough := Survey(got, want, typ, tol)
		if (at >= 0) != (wrong > 0) {
			t.Fatalf("first mismatch at %d, yet %d wrong", at, wrong)
		}
		if at >= 0 && typ.Format(got, at) == typ.Format(want, at) {
			t.Fatalf("both are %s", typ.Format(got, at))
		}
		if at >= 0 && enough != nil && typ.Part() != Float64 && tol.Atol > 1e-100 && FirstMismatch(got, want, typ, *enough) >= 0 {
			t.Fatalf("%+v is not enough", enough)
		}
	})
}
