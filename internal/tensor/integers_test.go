package tensor

import (
	"encoding/binary"
	"math"
	"testing"
)

func TestIntegersWithinATolerance(t *testing.T) {
	for _, c := range []struct {
		t         Type
		got, want int64
		tol       Tolerance
		passes    bool
	}{
		{Int8, -1, 0, Tolerance{Atol: 1}, true},
		{Int8, -1, 1, Tolerance{Atol: 1}, false},
		{Int8, -128, 127, Tolerance{Atol: 1}, false},
		{Uint8, 255, 0, Tolerance{Atol: 1}, false},
		{Uint8, 128, 127, Tolerance{Atol: 1}, true},
		{Int16, 1, 0, Tolerance{Atol: 0.99}, false},
		{Int32, -1010, -1000, Tolerance{Rtol: 0.01}, true},
		{Int32, -1011, -1000, Tolerance{Rtol: 0.01}, false},
		{Int64, math.MaxInt64, math.MaxInt64 - 1, Tolerance{}, false},
		{Int64, math.MaxInt64, math.MaxInt64 - 2, Tolerance{Atol: 1}, false},
		{Int64, math.MinInt64, math.MaxInt64, Tolerance{Atol: 1}, false},
		{Uint64, -1, -2, Tolerance{Atol: 1}, true},
		{Bool, 1, 0, Tolerance{Atol: 1}, false},
	} {
		afterAZero := func(v int64) []byte {
			return binary.LittleEndian.AppendUint64(make([]byte, c.t.Size()), uint64(v))[:2*c.t.Size()]
		}
		got, want := afterAZero(c.got), afterAZero(c.want)
		wantAt, wantWrong := 1, 1
		if c.passes {
			wantAt, wantWrong = -1, 0
		}
		at := FirstMismatch(got, want, c.t, c.tol)
		wrong, _ := Survey(got, want, c.t, c.tol)
		if at != wantAt || wrong != wantWrong {
			t.Errorf("%+v: the first mismatch is %d, of %d", c, at, wrong)
		}
	}
}
