package tensor

import (
	"math"
	"slices"
	"testing"
)

var float8Types = []Type{Float8E4M3, Float8E5M2}

func TestFloat8RoundTripsAndRoundsToEven(t *testing.T) {
	for _, typ := range float8Types {
		for bits := range uint64(255) {
			v, next := typ.decode(bits), typ.decode(bits+1)
			if !math.IsNaN(v) && typ.Bits(v) != bits {
				t.Fatalf("%s %#x reads as %g, which is stored as %#x", typ, bits, v, typ.Bits(v))
			}
			if isFinite(v) && isFinite(next) && typ.Bits((v+next)/2) != (bits+1)&^1 {
				t.Fatalf("%s: the tie after %#x goes to %#x", typ, bits, typ.Bits((v+next)/2))
			}
		}
	}
}

func TestKnownFloat8Values(t *testing.T) {
	for typ, known := range map[Type]map[byte]string{
		Float8E4M3: {0x01: "0.001953125", 0x38: "1", 0x78: "256", 0xfe: "-448", 0x7f: "NaN", 0xff: "NaN"},
		Float8E5M2: {0x01: "1.5258789e-05", 0x3c: "1", 0x7b: "57344", 0xfc: "-Inf", 0x7d: "NaN", 0xff: "NaN"},
	} {
		for code, want := range known {
			if got := typ.Format([]byte{code}, 0); got != want {
				t.Errorf("%s %#x is %s, want %s", typ, code, got, want)
			}
		}
	}
	if !Float8E4M3.Holds(-464) || Float8E4M3.Holds(465) || !Float8E5M2.Holds(61439) || Float8E5M2.Holds(61440) {
		t.Error("a range ends in the wrong place")
	}
	if !AllFinite(draw(Float8E4M3, Fill{Kind: Normal, Scale: 400}, 1000), Float8E4M3) {
		t.Error("a wide fill draws NaN")
	}
}

func TestOneStepPassesAndTwoDoNot(t *testing.T) {
	for _, typ := range float8Types {
		var values []float64
		for bits := range uint64(256) {
			if v := typ.decode(bits); isFinite(v) {
				values = append(values, v)
			}
		}
		slices.Sort(values)
		values = slices.Compact(values)
		tol := Tolerance{Rtol: typ.DefaultRtol(), OneStep: true}
		for g := range uint64(256) {
			for w := range uint64(256) {
				got, want := typ.decode(g), typ.decode(w)
				passes := got == want || math.IsNaN(got) && math.IsNaN(want)
				if isFinite(got) && isFinite(want) {
					steps := slices.Index(values, got) - slices.Index(values, want)
					passes = -1 <= steps && steps <= 1
				}
				first := FirstMismatch([]byte{byte(g)}, []byte{byte(w)}, typ, tol)
				// The first elements differ, so that the second is tallied.
				wrong, _ := Survey([]byte{0x30, byte(g)}, []byte{0, byte(w)}, typ, tol)
				if (first < 0) != passes || (wrong == 1) != passes {
					t.Fatalf("%s: got %g, want %g: mismatch at %d, and %d wrong", typ, got, want, first, wrong-1)
				}
			}
		}
	}
}
