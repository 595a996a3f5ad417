package lane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// standbyMemory must be available for gated runners to start ahead of their turn.
const standbyMemory = 4 << 30

// CanStandBy reports whether it is known beforehand which lane an entrant will get.
func (t *Target) CanStandBy() bool { return len(t.benches) == 1 }

// StandBy makes an entrant's sandboxes ahead of its turn, if CanStandBy.
func (t *Target) StandBy(ctx context.Context, e *Entrant) { t.benches[0].standBy(ctx, e) }

// standBy makes the sandboxes that e will need on this bench. It is safe while another goroutine has the bench.
func (b *Bench) standBy(ctx context.Context, e *Entrant) {
	if b.lane.device.keepsReference() {
		b.makeAhead(ctx, e, problem.Candidate)
	} else {
		b.makeAhead(ctx, e, problem.Candidate, problem.Reference)
	}
}

// makeAhead makes some sides' sandboxes without the lane's lease. What it cannot make is
// made under the lease, where a failure is explained.
func (b *Bench) makeAhead(ctx context.Context, e *Entrant, sides ...problem.Side) {
	t := b.target
	n, leases := t.terms.Policy.Limits.Run.CPUs, t.pool.leases
	if n > leases.UntimedCPUs() { // gVisor and OpenMP count their CPUs once
		return
	}
	if t.config.Workers[problem.Candidate].Gated && t.pool.machine.FreeMemory() < standbyMemory {
		return
	}
	var all sync.WaitGroup
	for _, side := range sides {
		if !e.lacks(side) {
			continue
		}
		all.Go(func() {
			if cpus, release, err := leases.Share(ctx, n, "preparing for "+t.terms.Request.Name); err == nil {
				defer release()
				e.workers[side], _ = b.newWorker(ctx, side, e, cpus)
			}
		})
	}
	all.Wait()
}

// workerOf returns the sandbox that was made ahead for e, or else a new one. It needs the lane's lease.
func (b *Bench) workerOf(ctx context.Context, side problem.Side, e *Entrant) (_ *worker, err error) {
	if e.lacks(side) {
		e.workers[side], err = b.newWorker(ctx, side, e, b.lane.timed.Workers)
	}
	return e.workers[side], err
}

// newWorker returns a frozen sandbox with no code under test in it yet.
func (b *Bench) newWorker(ctx context.Context, side problem.Side, e *Entrant, cpus []int) (*worker, error) {
	t := b.target
	runner := t.config.Workers[side]
	if e.isControl {
		runner = t.config.Workers[problem.Reference]
	}
	task, err := b.workerTask(side, runner, e, cpus)
	if err != nil {
		return nil, err
	}
	var w *worker
	startsOnce := side == problem.Reference && b.lane.device.keepsReference()
	if runner.Gated && !startsOnce && t.usesSnapshots(ctx) {
		w, err = b.templates[side].launch(ctx, t, task)
	} else {
		w, err = launch(ctx, t.config.Sandbox, task, runner.Gated)
	}
	if err != nil {
		return nil, err
	}
	w.dir = b.dirs[side]
	if err := w.task.Hold(); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// workerTask gives both sides the same image, runtime, limits and GPU.
func (b *Bench) workerTask(side problem.Side, runner language.Worker, e *Entrant, cpus []int) (sandbox.TaskSpec, error) {
	t := b.target
	role, private := policy.Reference, []string(nil)
	if side == problem.Candidate {
		role, private = policy.Candidate, e.Source.Surroundings()
	}
	limits := t.terms.Policy.Limits.Run
	if runner.ArenaCopies > 0 { // another runner may be here before Admit has set it
		limits.Memory += policy.Size(t.workerMemory)
	}
	task, err := t.config.Sandbox.Task(role, limits, cpus, private...)
	if err != nil {
		return task, err
	}
	task.Args, task.Devices = runner.Args, b.devices
	task.Env = slices.Concat(runner.Env, []string{fmt.Sprint("OMP_NUM_THREADS=", len(cpus))}, task.Env)
	// All of it belongs to root, so only the arena can be written.
	task.Mounts = append(task.Mounts, sandbox.Writable(b.dirs[side], language.SupportDir))
	if side == problem.Reference && b.kept != nil {
		task.Mounts = append(task.Mounts, sandbox.Writable(b.kept.Path(problem.WorkDir), runner.KeptDir))
		task.Env = slices.Concat(runner.KeptEnv, task.Env)
	}
	return task, nil
}

// blameStart explains why a worker could not be made.
func (b *Bench) blameStart(err error) *blame.Setback {
	if f, ok := errors.AsType[*falseStart](err); ok {
		return blame.FalseStart(endOf(f.outcome), b.target.terms.Policy.Limits.Run)
	}
	return blame.Host(report.StageStart, err)
}
