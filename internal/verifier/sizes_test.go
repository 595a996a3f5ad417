package verifier

import (
	"math/rand/v2"
	"testing"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
)

const mib, gib = 1 << 20, 1 << 30

func TestSizesOnTheHost(t *testing.T) {
	const page, chunks = 64 << 10, 121 * 64 << 10 // for two arrays in each of 49,152 calls
	for name, c := range map[string]struct {
		change               func(*problem.Problem)
		slots, arena, copies int
	}{
		"sealed":      {func(*problem.Problem) {}, 48*mib + page, 48*mib + page, 1},
		"audited":     {func(p *problem.Problem) { p.Level = problem.Audited }, 48*mib + page, 96*mib + 2*page + chunks, 1},
		"audited GPU": {func(p *problem.Problem) { p.Level, p.GPU = problem.Audited, true }, 256*mib + page, 296*mib + 2*page, 1},
		"window_data": {func(p *problem.Problem) { p.WindowBytes = mib }, mib + page, mib + page, 1},
		"a huge call": {func(p *problem.Problem) { addVectorCase(p, 25*mib) }, 200*mib + page, 200*mib + page, 1},
		"weights":     {func(p *problem.Problem) { p.Cases[0].StateBytes = 99 * mib }, 99*mib + page, 99*mib + page, 1},
		"a model":     {func(p *problem.Problem) { p.Inputs = problem.FromReference }, 48*mib + page, 52*mib + 2*page, 2},
		"a checker":   {func(p *problem.Problem) { p.HasChecker = true }, 48*mib + page, 48*mib + page, 4},
		"a program":   {func(p *problem.Problem) { *p = *programProblem() }, 128*mib + 2*page, 128*mib + 2*page, 4},
	} {
		p := vectorProblem(100)
		p.WindowBytes = 0
		c.change(p)
		sizes := SizesOf(p, 0)
		equal(t, name+": slots", sizes.Slots, c.slots)
		equal(t, name+": arena", sizes.Arena, c.arena)
		equal(t, name+": memory", sizes.HostMemory, int64(2*c.arena+c.copies*c.slots)*65/64+24*int64(min(largestWindow(p, 0).outputs, 16*mib))+256*mib)
	}
}

func TestALargeModelNeedsLittleOfTheHostWhenSealed(t *testing.T) {
	p := onGPU(vectorProblem(6 * gib / 4))
	p.Inputs, p.WindowBytes = problem.FromReference, 0
	tight, ample := SizesOf(p, 24*gib), SizesOf(p, 78*gib)
	equal(t, "the least GiB on the GPU", tight.DeviceMemory/gib, 48)
	equal(t, "GiB where there is room", ample.DeviceMemory/gib, 58)
	equal(t, "GiB on the host", ample.HostMemory/gib, 1)
}

func TestWindowsOnAGPUAreAsLongAsFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		p := onGPU(vectorProblem(1<<random.IntN(30)+random.IntN(99), 1<<random.IntN(30)))
		p.WindowBytes = 0
		if random.IntN(2) == 0 {
			p.Inputs = problem.FromReference
		}
		memory := int64(1) << (28 + random.IntN(10))
		sizes, least := SizesOf(p, memory), SizesOf(p, 0)
		if sizes.DeviceMemory > max(memory/4*3+4*mib, least.DeviceMemory) {
			t.Errorf("%+v of %d, where %d would do", sizes, memory, least.DeviceMemory)
		}
		for i, spec := range p.Cases {
			c := newTestCase(p, i, capacityOf(p, spec, sizes.Window))
			_, slotsEnd := newLayout(c, c.buffers, arena.HeaderSize, c.capacity)
			_, inputsEnd := newLayout(c, c.inputs, 0, c.capacity)
			isShort := c.capacity < 256 && int64(c.capacity+1)*int64(callBytes(p, spec)) < min(memory-least.DeviceMemory, memory)/8
			if slotsEnd > sizes.Slots || inputsEnd > sizes.Inputs || isShort {
				t.Errorf("%d calls of %s in %+v, of %d", c.capacity, spec.Name, sizes, memory)
			}
		}
	}
}
