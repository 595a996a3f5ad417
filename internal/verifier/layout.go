package verifier

import (
	"slices"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/tensor"
)

const (
	// These cap the data of one window, unless the spec says otherwise or a single call needs more.
	cpuWindowBytes = 48 << 20
	gpuWindowBytes = 256 << 20
	// StreamBytes bounds a program's input, and its output.
	StreamBytes = 64 << 20
	// Generated inputs cost far more than drawn ones, so windows have fewer of them.
	maxProgramCalls = 8
	maxTorchCalls   = 256

	// guardBytes is the least poisoned padding after each array.
	guardBytes = 64
	pageSize   = 64 << 10 // the largest in use on any supported host
)

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

func hasStreams(p *problem.Problem) bool {
	return slices.ContainsFunc(p.Args, func(a problem.Arg) bool { return a.Stream })
}

func strideOf(arg problem.Arg, bytes int) int {
	if arg.Kind == problem.Scalar {
		return 0
	}
	return roundUp(bytes+guardBytes, arena.Alignment)
}

func callBytes(p *problem.Problem, c problem.Case) (total int) {
	for i, arg := range p.Args {
		total += strideOf(arg, c.Bindings[i].Bytes)
	}
	return total
}

func windowBytes(p *problem.Problem) int {
	switch {
	case p.WindowBytes > 0:
		return p.WindowBytes
	case p.GPU:
		return gpuWindowBytes
	case hasStreams(p):
		return 2*StreamBytes + pageSize
	}
	return cpuWindowBytes
}

// SharedBytes returns the part of an arena that the verifier reads and writes.
func SharedBytes(p *problem.Problem) int {
	size := windowBytes(p)
	for _, c := range p.Cases {
		size = max(size, callBytes(p, c), c.StateBytes)
	}
	return roundUp(arena.HeaderSize+size, pageSize)
}

// mirror returns where a CPU worker stages its data at the audited level, or 0.
// That is in the arena too, so that neither side gets luckier pages.
func mirror(p *problem.Problem) int {
	if (p.Level == problem.Audited) && !p.GPU {
		return SharedBytes(p)
	}
	return 0
}

// ArenaSize returns the bytes in each worker's arena.
func ArenaSize(p *problem.Problem) int { return SharedBytes(p) + mirror(p) }

// MemoryNeeded bounds what the verifier's task uses: both arenas, its own copy of
// the inputs and the outputs, and the files for a user's verifier.
func MemoryNeeded(p *problem.Problem) int64 {
	copies := 1
	if p.HasChecker || hasStreams(p) {
		copies = 4
	}
	return int64(2*ArenaSize(p)+copies*SharedBytes(p))*65/64 + 256<<20
}

// testCase is a case, and what the test of the spec learned about it.
type testCase struct {
	problem.Case
	index      int
	args       []problem.Arg
	capacity   int // calls in a window, at most
	tolerances []tensor.Tolerance
	dropped    bool    // a variant that the reference cannot cope with
	usual      float64 // the reference's nanoseconds per call, with no candidate alive
}

func newTestCase(p *problem.Problem, index int) *testCase {
	c := &testCase{Case: p.Cases[index], index: index, args: p.Args, tolerances: make([]tensor.Tolerance, len(p.Args))}
	c.capacity = max(1, windowBytes(p)/callBytes(p, c.Case))
	if hasStreams(p) {
		c.capacity = maxProgramCalls // until the self-test has seen its sizes
	} else if p.Inputs >= problem.FromReference {
		c.capacity = min(c.capacity, maxTorchCalls)
	}
	return c
}

// layout places a window's calls in memory. Each argument has a run of equal slots.
type layout []arena.Slot

var uses = map[problem.Kind]arena.Use{problem.In: arena.Read, problem.Out: arena.Written, problem.Scratch: arena.Written, problem.InOut: arena.Read | arena.Written}

// layout starts at base, and also returns where it ends. Streams share all the room there is.
func (c *testCase) layout(base, calls int) (_ layout, end int) {
	l := make(layout, len(c.args))
	for i, arg := range c.args {
		stride := strideOf(arg, c.Bindings[i].Bytes)
		if arg.Stream {
			stride = strideOf(arg, StreamBytes/calls)
		}
		l[i] = arena.Slot{Offset: uint64(base), Stride: uint64(stride), Use: uses[arg.Kind]}
		if arg.Kind == problem.Scalar {
			l[i].Offset = c.Bindings[i].Bits
		}
		base += stride * calls
	}
	return l, base
}

func (l layout) offset(arg, call int) int { return int(l[arg].Offset) + call*int(l[arg].Stride) }

// span returns n slots of an argument, padding included, starting at a call.
func (l layout) span(memory []byte, arg, call, n int) []byte {
	return memory[l.offset(arg, call):][:n*int(l[arg].Stride)]
}
