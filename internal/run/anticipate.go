package run

import (
	"context"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Anticipate has a service that keeps warm make the sandboxes that a sender's spec would take, before any
// such spec has come. It builds and runs nothing of the spec's own.
func (s *Service) Anticipate(ctx context.Context, from Sender, like *spec.Spec) error {
	p, err := s.prepareFor(ctx, &from, like, nil, true)
	if err != nil {
		return err
	}
	if err := p.openTarget(); err != nil {
		return err
	}
	defer p.target.Close()
	at := s.schedule.join(p)
	defer at.leave()
	if err := at.await(ctx, wish{stage: chore}); err != nil {
		return err
	}
	if failed := p.buildRunner(ctx); failed != nil {
		return failed.AsError(fault.Host)
	}
	for _, side := range []problem.Side{problem.Reference, problem.Candidate} {
		p.builder.Expect(side, p.reference)
		p.target.Expect(side)
	}
	return nil
}
