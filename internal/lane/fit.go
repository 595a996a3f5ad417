package lane

import (
	"fmt"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// fit is a problem as one bench runs it: at the level, and with the sizes, that its GPU allows.
type fit struct {
	problem problem.Problem
	sizes   verifier.Sizes
	// reserved is the GPU memory that the sizes leave to the contexts and to the workers' own allocations.
	reserved int64
}

// contextBytes is a guess at what the three contexts take of a GPU, before any has been seen.
func contextBytes(g *GPU) int64 { return min(g.Memory/8, 2<<30) }

// fitTo lays p out for the bench. Where it is too large to seal, it may fall back.
func (b *Bench) fitTo(p problem.Problem, reserved int64) (*fit, error) {
	f := &fit{problem: p, reserved: reserved}
	g := b.lane.gpu
	if g == nil {
		f.sizes = verifier.SizesOf(&p, 0)
		return f, b.checkHostMemory(f)
	}
	if g.Memory == 0 && p.Level == problem.Sealed {
		return b.fallBack(f, "its driver does not say how much memory it has")
	}
	f.sizes = verifier.SizesOf(&p, g.Memory-reserved)
	needed := f.sizes.DeviceMemory + reserved
	if g.Memory == 0 || needed <= g.Memory {
		return f, b.checkHostMemory(f)
	}
	return b.tooLarge(f, needed)
}

// tooLarge falls back from a fit that needs more memory than the GPU has, or refuses it.
func (b *Bench) tooLarge(f *fit, needed int64) (*fit, error) {
	sizes := fmt.Sprintf("the largest case needs %s of GPU memory with the reference and a candidate side by side, and %s has %s",
		policy.Size(needed), b.lane.gpu.Names.Name, policy.Size(b.lane.gpu.Memory))
	if f.problem.Level == problem.Sealed && !f.problem.LevelNamed {
		return b.fallBack(f, sizes)
	}
	return nil, fault.Host("use smaller cases, or a larger GPU", "%s", sizes)
}

// fallBack returns the fit at the audited level, unless the spec insists on a sealed one.
func (b *Bench) fallBack(f *fit, why string) (*fit, error) {
	p := f.problem
	if p.LevelNamed {
		return nil, fault.Host("`kbench doctor` tests this host; or leave `timing` out, to allow the audited level",
			"%s cannot be sealed, as the spec asks: %s", b.lane.gpu.Names.Name, why)
	}
	p.Level, p.Unsealed = problem.Audited, why
	return b.fitTo(p, contextBytes(b.lane.gpu))
}

func (b *Bench) checkHostMemory(f *fit) error {
	if free := b.target.hostMemory; f.sizes.HostMemory > free {
		return fault.Host("use smaller cases or less window_data, or give kbench more memory; the limits of the cgroups around it count",
			"the largest case needs %s for its arenas, and %s of memory is available", policy.Size(f.sizes.HostMemory), policy.Size(free))
	}
	return nil
}

// refitToUse follows the test of the spec, which shows what the reference takes of the GPU
// beyond its arena. If there is no room for a copy of it, a candidate would be blamed for
// running out. It returns nil if the bench's fit stands.
func (b *Bench) refitToUse() (*fit, error) {
	f, g := b.fit.Load(), b.lane.gpu
	if g == nil || g.Memory == 0 {
		return nil, nil
	}
	used := g.Driver.MemoryInUse()
	reference := used
	if f.problem.Level == problem.Sealed {
		reference -= int64(f.sizes.Inputs) // the verifier's
	}
	if used+reference <= g.Memory {
		return nil, nil
	}
	own := reference - int64(f.sizes.DeviceArena)
	if f.problem.Level == problem.Sealed && 2*own > f.reserved {
		return b.fitTo(f.problem, 2*own+contextBytes(g)) // with shorter windows
	}
	return b.tooLarge(f, used+reference)
}

// Proof returns what a bench measured before it sealed its GPU, or says why none has. No bench may be in use.
func (t *Target) Proof() (string, error) {
	for _, b := range t.benches {
		if b.proof != nil {
			return b.proof.String(), nil
		}
		if why := b.fit.Load().problem.Unsealed; why != "" {
			return "", fault.Host("until that is mended, runs fall back to the audited level, which can be forged", "%s", why)
		}
	}
	return "", fault.Host("`kbench gpu` shows who uses it", "the GPU was in use, or has failed")
}
