package verifier

import (
	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
)

// layout places a window's calls in memory. Each argument has a run of equal slots.
type layout []arena.Slot

var uses = map[problem.Kind]arena.Use{
	problem.In:      arena.Read,
	problem.Out:     arena.Written,
	problem.Scratch: arena.Written,
	problem.InOut:   arena.Read | arena.Written,
}

// newLayout starts at the offset start, and also returns where it ends.
func newLayout(c *testCase, start, calls int) (l layout, end int) {
	end = start
	for _, arg := range c.args {
		if arg.kind == problem.Scalar {
			l = append(l, arena.Slot{Offset: arg.binding.Bits})
			continue
		}
		stride := arg.codec.stride(calls)
		l = append(l, arena.Slot{Offset: uint64(end), Stride: uint64(stride), Use: uses[arg.kind]})
		end += stride * calls
	}
	return l, end
}

func (l layout) offset(arg *argument, slot int) int {
	return int(l[arg.index].Offset) + slot*int(l[arg.index].Stride)
}

func (l layout) slots(memory []byte, arg *argument) slots {
	return slots{memory: memory[l.offset(arg, 0):], stride: int(l[arg.index].Stride)}
}

// slots is one argument's run of slots, padding included.
type slots struct {
	memory []byte
	stride int
}

func (s slots) at(i int) []byte    { return s.memory[i*s.stride:][:s.stride] }
func (s slots) first(n int) []byte { return s.memory[:n*s.stride] }
