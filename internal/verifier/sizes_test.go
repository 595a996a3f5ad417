package verifier

import (
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
)

func TestSizes(t *testing.T) {
	const page, mib = 64 << 10, 1 << 20
	for name, c := range map[string]struct {
		change                func(*problem.Problem)
		shared, arena, copies int
	}{
		"sealed":      {func(*problem.Problem) {}, 48*mib + page, 48*mib + page, 1},
		"audited":     {func(p *problem.Problem) { p.Level = problem.Audited }, 48*mib + page, 96*mib + 2*page, 1},
		"gpu":         {func(p *problem.Problem) { p.Level, p.GPU = problem.Audited, true }, 256*mib + page, 256*mib + page, 1},
		"window_data": {func(p *problem.Problem) { p.WindowBytes = mib }, mib + page, mib + page, 1},
		"a huge call": {func(p *problem.Problem) { addVectorCase(p, 25*mib) }, 200*mib + page, 200*mib + page, 1},
		"weights":     {func(p *problem.Problem) { p.Cases[0].StateBytes = 99 * mib }, 99*mib + page, 99*mib + page, 1},
		"a checker":   {func(p *problem.Problem) { p.HasChecker = true }, 48*mib + page, 48*mib + page, 4},
		"a program":   {func(p *problem.Problem) { *p = *programProblem() }, 128*mib + 2*page, 128*mib + 2*page, 4},
	} {
		p := vectorProblem(100)
		p.WindowBytes = 0
		c.change(p)
		equal(t, name+": shared", SharedBytes(p), c.shared)
		equal(t, name+": arena", ArenaSize(p), c.arena)
		equal(t, name+": memory", MemoryNeeded(p), int64(2*c.arena+c.copies*c.shared)*65/64+256*mib)
	}
}
