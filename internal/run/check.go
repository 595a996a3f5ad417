package run

import (
	"context"
	"errors"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lane"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Check tests a spec, and times its reference against a copy of itself.
func (s *Service) Check(ctx context.Context, evalSpec *spec.Spec) (report.Record, error) {
	p, err := s.Load(ctx, evalSpec, nil)
	if err != nil {
		return report.Record{}, err
	}
	defer p.Close()
	return p.Check(ctx)
}

// Check waits for the test of the spec, and times the reference against a copy of itself. It must return before Close.
func (p *Problem) Check(ctx context.Context) (report.Record, error) {
	if err := p.Await(ctx); err != nil {
		return report.Record{}, err
	}
	if p.broken != nil {
		return report.Record{}, p.broken.AsError(fault.Usage)
	}
	r := newRecord(p.spec, p.specHash, p.terms.Policy.Runtime, p.reference)
	r.Candidate, r.Compiled = report.Valid(p.spec.Reference), new(true)
	at, control := p.service.schedule.join(p), p.target.Control("timing "+r.Candidate)
	defer p.dismiss(at, control)
	result, setback := p.time(ctx, at, control, &r)
	conclude(&r, result, setback)
	switch {
	case ctx.Err() != nil:
		return r, context.Cause(ctx)
	case r.Verdict == report.Error && r.Reason != report.ReferenceFailed:
		return r, fault.Host("`kbench doctor` tests this host", "%s", r.Message)
	case r.Speedup == nil:
		return r, fault.Usage("make it depend on its inputs alone, or raise `tolerance`", "the reference fails against a copy of itself: %s", r.Message)
	}
	return r, nil
}

// GPUs returns those that a service would use, or says why there is none.
func GPUs(o Options) ([]*lane.GPU, error) {
	return lane.ThisMachine{Wanted: o.GPUs, Progress: o.Progress}.GPUs()
}

// ProveSeal tests a spec on one of the service's GPUs. It returns what the verifier measured
// before it relied on sealing that, or an error that names the step that failed.
func (s *Service) ProveSeal(ctx context.Context, evalSpec *spec.Spec) (figures string, err error) {
	p, err := s.Load(ctx, evalSpec, nil)
	if err != nil {
		return "", err
	}
	defer p.Close()
	if err := p.Wait(); err != nil {
		return "", err
	}
	if p.broken != nil {
		return "", errors.New(p.broken.Message)
	}
	return p.target.Proof()
}
