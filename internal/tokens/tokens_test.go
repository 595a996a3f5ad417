package tokens

import (
	"bytes"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/tensor"
)

func TestFirstMismatch(t *testing.T) {
	var exact tensor.Tolerance
	loose := tensor.Tolerance{Rtol: 1e-3, Atol: 1e-6}
	long := strings.Repeat("7", 1000)
	for _, c := range []struct {
		got, want string
		tolerance tensor.Tolerance
		index     int
	}{
		{"\n 1\t2 \r\n\r\n", "1 2\n", exact, -1},
		{"1 2", "1 2\n", exact, -1},
		{"", " \n", exact, -1},
		{"1 2 3", "1 2\n", exact, 2},
		{"1", "1 2", exact, 1},
		{"12", "1 2", exact, 0},
		{"1 2\x00", "1 2", exact, 1},
		{"yes", "YES", loose, 0},
		{"0.50 1e3 -0.0 +2 .5 5.", "0.5 1000 0 2 0.5 5", exact, -1},
		{"0.5001", "0.5", exact, 0},
		{"0.5001 1e-7 2.9999", "0.5 0 3", loose, -1},
		{"0.5 0.501", "0.5 0.5", loose, 1},
		{"1000001", "1000000", loose, 0},
		{"1000001", "1000000", tensor.Tolerance{Atol: 1}, -1},
		{"18446744073709551617", "18446744073709551615", tensor.Tolerance{Atol: 1}, 0},
		{"3.14159265358979323847", "3.14159265358979323846", exact, 0},
		{"10", "0010", loose, 0},
		{"0x10", "16", loose, 0},
		{"1_0", "10", loose, 0},
		{"nan", "1.0", loose, 0},
		{"1.0", "inf", loose, 0},
		{"1.0", "1e999", loose, 0},
		{"nan inf ", "nan inf", loose, -1},
		{long + " ", long, loose, -1},
		{long + ".0", long, loose, 0},
	} {
		if index := FirstMismatch([]byte(c.got), []byte(c.want), c.tolerance); index != c.index {
			t.Errorf("%.60q for %.60q, within %+v: got the index %d, want %d", c.got, c.want, c.tolerance, index, c.index)
		}
	}
}

func FuzzFirstMismatch(f *testing.F) {
	f.Add([]byte("a 1.5\n-2e3 b"), []byte("a 1.50 -2000\tc"))
	f.Fuzz(func(t *testing.T, got, want []byte) {
		index := FirstMismatch(got, want, tensor.Tolerance{})
		if index < 0 {
			if Count(got) != Count(want) {
				t.Fatalf("%d tokens pass for %d", Count(got), Count(want))
			}
			return
		}
		g, offset := At(got, index)
		w, _ := At(want, index)
		if bytes.Equal(g, w) || !bytes.HasPrefix(got[offset:], g) {
			t.Fatalf("token %d is %q at %d, for %q", index, g, offset, w)
		}
	})
}
