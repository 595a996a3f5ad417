package verifier

import (
	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
)

const (
	// windowBytes caps the data of one window, unless a single call needs more.
	windowBytes = 48 << 20
	// guardBytes is the least poisoned padding after each array.
	guardBytes = 64
	pageSize   = 64 << 10 // the largest in use on any supported host
)

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

func strideOf(arg spec.Arg, b spec.Binding) int {
	if arg.Kind == spec.Scalar {
		return 0
	}
	return roundUp(b.Bytes+guardBytes, arena.Alignment)
}

func callBytes(p *spec.Problem, c spec.Case) (total int) {
	for i, arg := range p.Args {
		total += strideOf(arg, c.Bindings[i])
	}
	return total
}

// ArenaSize returns the bytes in each worker's arena.
func ArenaSize(p *spec.Problem) int {
	size := windowBytes
	for _, c := range p.Cases {
		size = max(size, callBytes(p, c))
	}
	return roundUp(arena.HeaderSize+size, pageSize)
}

// MemoryNeeded bounds what the verifier's task uses: both arenas, its own copy of
// the inputs, and one of the outputs.
func MemoryNeeded(p *spec.Problem) int64 { return 4*int64(ArenaSize(p)) + 256<<20 }

// testCase is a case, and what the test of the spec learned about it.
type testCase struct {
	spec.Case
	index      int
	args       []spec.Arg
	callBytes  int
	capacity   int // calls that fit in an arena
	tolerances []tensor.Tolerance
}

func newTestCase(p *spec.Problem, index, arenaSize int) *testCase {
	c := &testCase{Case: p.Cases[index], index: index, args: p.Args, callBytes: callBytes(p, p.Cases[index])}
	c.capacity = max(1, min(arenaSize-arena.HeaderSize, windowBytes)/c.callBytes)
	c.tolerances = make([]tensor.Tolerance, len(p.Args))
	return c
}

// layout places a window's calls in memory. Each argument has a run of equal slots.
type layout []arena.Slot

func (c *testCase) layout(base, calls int) layout {
	l := make(layout, len(c.args))
	for i, arg := range c.args {
		stride := strideOf(arg, c.Bindings[i])
		l[i] = arena.Slot{Offset: uint64(base), Stride: uint64(stride)}
		if arg.Kind == spec.Scalar {
			l[i].Offset = c.Bindings[i].Bits
		}
		base += stride * calls
	}
	return l
}

// span returns n slots of an argument, padding included, starting at a call.
func (l layout) span(memory []byte, arg, call, n int) []byte {
	stride := int(l[arg].Stride)
	return memory[int(l[arg].Offset)+call*stride:][:n*stride]
}
