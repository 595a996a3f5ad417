package tensor

import (
	"bytes"
	"testing"
)

func TestLayouts(t *testing.T) {
	memory := []byte("abcdefghijkl")
	for want, c := range map[string]struct {
		layout Layout
		t      Type
	}{
		"abcdef":   {Contiguous([]int{1, 2, 3}), Uint8},
		"adbecf":   {Layout{[]int{3, 2}, []int{1, 3}}, Uint8},
		"aaaeee":   {Layout{[]int{2, 3}, []int{4, 0}}, Uint8},
		"abefij":   {Layout{[]int{3}, []int{2}}, Float16},
		"abcdijkl": {Layout{[]int{2}, []int{2}}, Float32},
		"":         {Layout{[]int{2, 0}, []int{7, 1}}, Int64},
	} {
		got := make([]byte, len(want))
		c.layout.Gather(got, memory, c.t)
		if !bytes.Equal(got, []byte(want)) {
			t.Errorf("%+v: gathered %q, want %q", c, got, want)
		}
	}
}
