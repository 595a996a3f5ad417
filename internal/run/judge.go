package run

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// judge times candidates one at a time. It replaces its bench whenever that fails.
type judge struct {
	*engine
	root     sandbox.Root // the verifier's
	digest   string
	baseline built // the reference
	bench    *bench
	broken   *setback // the reference cannot work, so no candidate can be judged
}

// newJudge builds the reference and tests the spec. A reference that fails is not
// an error here: each candidate's record will say so. The caller must close the judge.
func (e *engine) newJudge(ctx context.Context) (_ *judge, err error) {
	need, free := verifier.MemoryNeeded(&e.spec.Problem), availableMemory()
	if need > free {
		return nil, fault.Host("use smaller cases, or a larger machine",
			"the largest case needs %s for its arenas, and %s of memory is available", policy.Size(need), policy.Size(free))
	}
	e.Progress.Status("testing the spec %s against its reference", e.spec.Name)
	j := &judge{engine: e, bench: &bench{engine: e}}
	var building sync.WaitGroup
	building.Go(func() { j.baseline = e.build(ctx, verifier.Reference, e.reference) })
	j.root, j.digest, err = image.Verifier(ctx, e.session)
	var s *setback
	if err == nil {
		s = e.retry(ctx, "the test of the spec", func() *setback { return j.openFirst(ctx, building.Wait) })
	}
	building.Wait()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case s == nil:
	case s.reason == report.ReferenceFailed:
		j.broken = s
	case s.reason == report.SpecRefused:
		err = s.asError(fault.Usage)
	default:
		s.hint = cmp.Or(s.hint, "`kbench doctor` tests this host")
		err = s.asError(fault.Host)
	}
	if err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

// openFirst starts the verifier while the reference is being built.
func (j *judge) openFirst(ctx context.Context, awaitBuild func()) *setback {
	j.close()
	held, err := j.acquire(ctx, lease.Request{Resources: lease.CPUResources(j.timed.Held), Purpose: "starting " + j.spec.Name})
	if err != nil {
		return hostSetback(report.StageStart, err)
	}
	s := j.bench.startVerifier(ctx, j.root)
	held.Release()
	if awaitBuild(); j.baseline.setback != nil {
		return j.baseline.setback.ofReference()
	}
	if s != nil {
		return s
	}
	if held, err = j.leaseTimed(ctx); err != nil {
		return hostSetback(report.StageStart, err)
	}
	defer held.Release()
	return j.bench.startReference(ctx, j.baseline.artifact)
}

func (j *judge) leaseTimed(ctx context.Context) (*lease.Lease, error) {
	return j.acquire(ctx, lease.Request{Resources: lease.CPUResources(j.timed.Held), Exclusive: true, Purpose: "timing " + j.spec.Name})
}

// reopen replaces a bench that has closed. It needs the timed CPUs.
func (j *judge) reopen(ctx context.Context) *setback {
	if !j.bench.closed() {
		return nil
	}
	j.close()
	s := j.bench.startVerifier(ctx, j.root)
	if s == nil {
		s = j.bench.startReference(ctx, j.baseline.artifact)
	}
	if s != nil {
		j.close()
	}
	return s
}

func (j *judge) close() {
	j.bench.close()
	j.bench = &bench{engine: j.engine}
}

// evaluate concludes the record of a candidate that was built.
func (j *judge) evaluate(ctx context.Context, candidate *job, fixed *verifier.Seed) {
	r := &candidate.record
	if j.broken != nil {
		j.broken.record(r)
		return
	}
	start := time.Now()
	held, err := j.leaseTimed(ctx)
	if err != nil {
		hostSetback(report.StageStart, err).record(r)
		return
	}
	defer held.Release()
	r.Stages.Wait, start = new(int64(time.Since(start))), time.Now()
	j.Progress.Status("%stiming %s", candidate.position, r.Candidate)
	s := j.retry(ctx, r.Candidate, func() *setback {
		if s := j.reopen(ctx); s != nil {
			return s
		}
		seed := *cmp.Or(fixed, new(verifier.NewSeed()))
		r.Seed = new(seed.String())
		return j.bench.evaluate(ctx, candidate, seed)
	})
	r.Stages.Evaluate = new(int64(time.Since(start)))
	if s != nil {
		s.record(r)
	} else if j.timed.Warning != "" {
		r.Warnings = append(r.Warnings, j.timed.Warning)
	}
}
