package verifier

import (
	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
)

const (
	// These cap the data of one window, unless the spec says otherwise or a single call needs more.
	cpuWindowBytes = 48 << 20
	gpuWindowBytes = 256 << 20
	// StreamBytes bounds a program's input, and its output.
	StreamBytes = 64 << 20

	// guardBytes is the least poisoned padding after each array.
	guardBytes = 64
	pageSize   = 64 << 10 // the largest in use on any supported host
)

// SharedBytes returns the part of an arena that the verifier reads and writes.
func SharedBytes(p *problem.Problem) int {
	size := windowBytes(p)
	for _, c := range p.Cases {
		size = max(size, callBytes(p, c), c.StateBytes)
	}
	return roundUp(arena.HeaderSize+size, pageSize)
}

// ArenaSize returns the bytes in each worker's arena.
func ArenaSize(p *problem.Problem) int { return SharedBytes(p) + levelOf(p).mirror(p) }

// MemoryNeeded bounds what the verifier's task uses: both arenas, its own copy of
// the inputs and the outputs, and the files for a checker.
func MemoryNeeded(p *problem.Problem) int64 {
	copies := 1
	if p.HasChecker || inputsOf(p).traits().sizesVary {
		copies = 4
	}
	return int64(2*ArenaSize(p)+copies*SharedBytes(p))*65/64 + 256<<20
}

func windowBytes(p *problem.Problem) int {
	switch {
	case p.WindowBytes > 0:
		return p.WindowBytes
	case p.GPU:
		return gpuWindowBytes
	case inputsOf(p).traits().sizesVary:
		return 2*StreamBytes + pageSize
	}
	return cpuWindowBytes
}

// callBytes returns the room that one call needs, as far as the problem gives its sizes.
func callBytes(p *problem.Problem, c problem.Case) (total int) {
	for i, arg := range p.Args {
		if arg.Kind != problem.Scalar {
			total += slotBytes(c.Bindings[i].Bytes)
		}
	}
	return total
}

// callsThatFit is 0 for a case of which a single call exceeds the cap on a window's data.
func callsThatFit(p *problem.Problem, c problem.Case) int { return windowBytes(p) / callBytes(p, c) }

func slotBytes(dataBytes int) int { return roundUp(dataBytes+guardBytes, arena.Alignment) }

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
