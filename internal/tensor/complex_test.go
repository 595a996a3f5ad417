package tensor

import (
	"bytes"
	"math"
	"testing"
)

func complexArray(t Type, values ...complex128) (data []byte) {
	for _, v := range values {
		data = append(data, array(t.Part(), real(v), imag(v))...)
	}
	return data
}

func TestComplexElementsAreComparedByModulus(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, typ := range []Type{Complex64, Complex128} {
		for _, c := range []struct {
			got, want complex128
			err       float64
			passes    bool
		}{
			{3 + 20i, 16i, 5, true},       // a part may be off by far more than its own size
			{-4 + 12i, 16i, 5.657, false}, // though each part is within the bound
			{3 - 4i, 3 + 4i, 8, false},
			{1i, 0, 1, true},
			{complex(nan, 0), complex(1, nan), 0, true},
			{complex(inf, nan), complex(nan, 2), 0, true},
			{complex(inf, 1), complex(inf, 1), 0, true},
			{complex(inf, 1), complex(1, inf), inf, false},
			{complex(1, nan), 1, inf, false},
			{1, complex(1, inf), inf, false},
		} {
			got, want := complexArray(typ, 1, c.got), complexArray(typ, 1.5, c.want)
			at := FirstMismatch(got, want, typ, Tolerance{Rtol: 0.25, Atol: 1})
			var err float64
			for each := range Errors(got, want, typ) {
				err = each
			}
			if (at == -1) != c.passes || at == 0 || err != c.err && !(math.Abs(err-c.err) < 1e-3) {
				t.Errorf("%s: got %g, want %g: mismatch at %d, and the error is %g", typ, c.got, c.want, at, err)
			}
		}
	}
}

func TestExtremeModuliNeitherOverflowNorVanish(t *testing.T) {
	for _, want := range []complex128{1e-200 + 1e-200i, 1e200 + 1e200i, 1.7e308 + 1.7e308i} {
		for factor, first := range map[complex128]int{1 - 1e-12: -1, 0.9: 0} {
			if at := FirstMismatch(arrayOf(want*factor), arrayOf(want), Complex128, Tolerance{Rtol: 1e-9}); at != first {
				t.Errorf("%g times %g: mismatch at %d", want, factor, at)
			}
		}
	}
}

func TestComplexArrays(t *testing.T) {
	for _, typ := range []Type{Complex64, Complex128} {
		data := complexArray(typ, 3-4i, 0, complex(0, math.NaN()), 0.1i)
		var m Magnitudes
		m.Add(data, typ)
		if m.Median() != 5 || CountNaN(data, typ) != 1 || AllFinite(data, typ) || typ.Format(data, 3) != "(0+0.1i)" {
			t.Errorf("%s: median %g, %d NaN, last %s", typ, m.Median(), CountNaN(data, typ), typ.Format(data, 3))
		}
		transposed := make([]byte, len(data))
		Layout{Shape: []int{2, 2}, Strides: []int{1, 2}}.Gather(transposed, complexArray(typ, 1+2i, 3+4i, 5+6i, 7+8i), typ)
		if !bytes.Equal(transposed, complexArray(typ, 1+2i, 5+6i, 3+4i, 7+8i)) {
			t.Errorf("%s: the transpose is %x", typ, transposed)
		}
		if fill := (Fill{Kind: Normal, Scale: 1}); !bytes.Equal(draw(typ, fill, 3000), draw(typ.Part(), fill, 6000)) {
			t.Errorf("%s: its parts are not drawn as real elements are", typ)
		}
	}
}
