package run

import (
	"context"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/build"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// build leaves a reject only where the source is at fault, and not the host or its tools.
func (p *Problem) build(ctx context.Context, side problem.Side, source candidate.Source) (built build.Result) {
	attempt, doubted := p.builder.Build, false
	_, setback := p.service.retry(ctx, "the build of "+source.Main, blame.NextUntimed, func() *blame.Setback {
		built = attempt(ctx, side, source)
		if side == problem.Candidate {
			built.Setback = p.excuseMissingTool(built.Setback)
		}
		if side == problem.Candidate && built.Setback.IsDoubtful() && !doubted {
			if broken := p.builder.CheckToolchain(ctx, p.reference); broken != nil {
				return broken
			}
			// The toolchain may have been away for a moment, or the compiler may have been killed.
			doubted, built = true, attempt(ctx, side, source)
		}
		attempt = p.builder.BuildAlone
		return built.Setback
	})
	built.Setback = setback
	return built
}

// excuseMissingTool spares a candidate that failed for want of a tool which its language promises. s may be nil.
func (p *Problem) excuseMissingTool(s *blame.Setback) *blame.Setback {
	user, usesTools := language.Of(p.spec).(language.ToolUser)
	if !usesTools || s == nil || s.Failure.Log == nil || s.Reason != report.BuildFailed && s.Reason != report.Crashed {
		return s
	}
	if err := user.MissingTool(p.spec, p.scope.view, *s.Failure.Log); err != nil {
		return blame.Lacking(s, err)
	}
	return s
}

// excuseBuild rejects no build while the reference's fails too, as the toolchain may be what is wrong.
func (p *Problem) excuseBuild(e *Evaluation) {
	r := &e.record
	failed := r.Reason == report.BuildFailed || r.Reason == report.SandboxFailed && r.Failure.Stage == report.StageBuild
	if p.broken != nil && p.referenceBuild.Setback != nil && !e.resumed && failed {
		p.broken.Conclude(r)
	}
}
