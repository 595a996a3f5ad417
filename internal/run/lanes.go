package run

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// findGPUs returns the chosen GPUs that can be timed on.
func (e *engine) findGPUs() ([]*gpu.Device, error) {
	all, err := gpu.Find()
	if err == nil {
		all, err = gpu.Select(all, e.GPUs)
	}
	if err != nil {
		return nil, err
	}
	usable := slices.DeleteFunc(slices.Clone(all), func(d *gpu.Device) bool { return d.Unusable != nil })
	if len(usable) == 0 {
		return nil, all[0].Unusable
	}
	for _, d := range all {
		if d.Unusable != nil {
			e.Progress.Note("warning: skipping a GPU: %s", fault.Describe(d.Unusable))
		}
	}
	return usable, nil
}

// planLanes makes one lane for the CPU or for each GPU, and leaves the other CPUs to builds.
func (e *engine) planLanes(ctx context.Context) error {
	if _, err := sandbox.FindRuntime(policy.Runc); err != nil { // the verifier's
		return err
	}
	n := e.policy.Limits.Run.CPUs
	timed, spare, err := lease.Plan(e.cores, n)
	if err != nil {
		return err
	}
	if e.lanes = []*lane{{engine: e, timed: timed}}; e.spec.Problem.GPU {
		// A GPU has the same CPUs in every process. With too few cores, GPUs share them and take turns.
		sets, rest := []lease.Timed{timed}, spare
		for len(rest) > n+1 {
			timed, rest, _ = lease.Plan(rest, n)
			sets = append(sets, timed)
		}
		e.lanes, spare = nil, slices.Clone(e.cores)
		for _, d := range e.gpus {
			l := &lane{engine: e, gpu: d, timed: sets[d.Index%len(sets)]}
			if err := l.admitGPU(ctx); err != nil {
				return err
			}
			e.lanes = append(e.lanes, l)
			spare = slices.DeleteFunc(spare, func(c lease.Core) bool { return slices.Contains(l.timed.Held, c[0]) })
		}
	}
	if len(e.lanes) == 1 {
		e.warmLane = e.lanes[0]
	}
	// One spare core would be slower at all the untimed work than every core is in turns.
	if e.takeTurns = len(spare) < 2; !e.takeTurns {
		e.untimed, e.pinned = lease.Threads(spare), true
	}
	return nil
}

func (l *lane) admitGPU(ctx context.Context) (err error) {
	if l.policy.Runtime == policy.Runsc {
		runsc, err := sandbox.FindRuntime(policy.Runsc)
		if err == nil {
			err = l.gpu.CheckRunsc(ctx, runsc)
		}
		if err != nil {
			return err
		}
	}
	l.devices, err = l.gpu.Inject(ctx, cmp.Or(os.Getenv("KBENCH_DRIVER_ROOT"), "/"))
	return err
}

func (e *engine) makeWorkerDirs() (err error) {
	for _, l := range e.lanes {
		for side := range l.dirs {
			// runc looks for the runner when it creates a sandbox, which may be before it is built.
			if l.dirs[side], err = e.session.NewDir(files.Set{language.Runner: {Executable: true}}); err != nil {
				return err
			}
		}
		if e.plan.Workers[problem.Reference].KeptDir != "" {
			if l.compiled, err = e.session.NewWorkspace(policy.Reference, e.policy.Limits.Run.Disk); err != nil {
				return err
			}
		}
	}
	return nil
}

// lanePool hands out lanes that are not timing anything.
type lanePool struct {
	mu      sync.Mutex
	freed   *sync.Cond
	idle    []*lane
	working int // lanes that are not retired
}

func newLanePool(lanes []*lane) *lanePool {
	p := &lanePool{idle: slices.Clone(lanes), working: len(lanes)}
	p.freed = sync.NewCond(&p.mu)
	return p
}

// take prefers the GPU that the fewest other processes want. A retired lane is
// returned only when it is the last, to say why nothing can be timed.
func (p *lanePool) take(ctx context.Context) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) == 0 {
		p.freed.Wait()
	}
	best := p.idle[0]
	if len(p.idle) > 1 {
		queue, _ := lease.Host.List(ctx) // without it, any lane will do
		demand := map[*lane]int{}
		for _, l := range p.idle {
			demand[l] = len(slices.DeleteFunc(slices.Clone(queue), func(r lease.Request) bool { return !slices.Contains(r.Resources, l.gpu.Resource()) }))
			if demand[l] == 0 && l.gpu.Occupied() { // by a program that will not queue
				demand[l] = len(queue) + 1
			}
		}
		best = slices.MinFunc(p.idle, func(a, b *lane) int { return cmp.Or(demand[a]-demand[b], a.gpu.Index-b.gpu.Index) })
	}
	p.idle = slices.DeleteFunc(p.idle, func(l *lane) bool { return l == best })
	return best
}

func (p *lanePool) put(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.retired != nil && p.working > 1 {
		p.working--
		return
	}
	p.idle = append(p.idle, l)
	p.freed.Signal()
}
