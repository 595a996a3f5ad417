package run

import (
	"context"
	"strings"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lane"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Sender is someone other than the user, whose spec and reference are no more trusted than a candidate.
// Whether its spec and its choices are allowed at all is for package intake to decide.
type Sender struct {
	// Name keeps its builds and precompiled headers apart from everyone else's.
	Name string
	// These stand in for the service's own options.
	Chosen     environment.Isolation
	Toolchains []string
	Notes      *report.Progress // gets what is said about the spec

	Root    string      // holds its files, and is left out of their names in the logs of tasks
	MaxData policy.Size // bounds the data of one call, and of one window
}

// apply may be called on nil.
func (s *Sender) apply(o environment.Options) environment.Options {
	if s != nil {
		o.Chosen, o.Configured, o.Toolchains, o.Progress = s.Chosen, environment.Isolation{}, s.Toolchains, s.Notes
	}
	return o
}

// partition returns the toolchain's name in the keys of the caches. It may be called on nil.
func (s *Sender) partition(toolchain string) string {
	if s == nil {
		return toolchain
	}
	return cache.Key(toolchain, "sent by", s.Name)
}

// LoadSent is Load for a sender's spec. Unless it is timed, the problem's candidates are only built.
func (s *Service) LoadSent(ctx context.Context, from Sender, evalSpec *spec.Spec, timed bool) (*Problem, error) {
	if err := from.checkData(evalSpec.Problem); err != nil && timed {
		return nil, &refusal{fault.Usage("use smaller sizes", "%s: %w", evalSpec.Path, err), report.SpecRefused}
	}
	p, err := s.prepareFor(ctx, &from, evalSpec, nil, timed)
	if err != nil {
		return nil, err
	}
	p.reference.Main = strings.TrimPrefix(p.reference.Main, from.Root+"/")
	p.distrustPlan()
	if err := p.start(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// NewScratch makes a directory on disk that only root can enter, and that no task sees. It goes
// with the service at the latest, even if the process is killed.
func (s *Service) NewScratch(ctx context.Context) (string, error) {
	terms, err := environment.Vet(environment.Request{}, s.options.Environment())
	if err != nil {
		return "", err
	}
	in, err := s.host.enter(ctx, terms)
	if err != nil {
		return "", err
	}
	return in.builds.NewScratch()
}

// FreeMemory returns what the host has left for kbench, in bytes.
func FreeMemory() int64 { return lane.ThisMachine{}.FreeMemory() }

// Await is Wait for a caller that may give up sooner than the problem does.
func (p *Problem) Await(ctx context.Context) error {
	select {
	case <-p.tested:
		return p.failure
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Broken reports whether the reference cannot work, and gives what Evaluate prints about that, or "". It follows Wait.
func (p *Problem) Broken() (note string, broken bool) {
	if p.broken != nil && p.broken.Failure.Log != nil {
		note = p.broken.Message + "\n" + *p.broken.Failure.Log
	}
	return note, p.broken != nil
}

// Conditions returns what run.json holds for a problem that is timed. It follows Wait.
func (p *Problem) Conditions(ctx context.Context, checkOnly bool) report.Run {
	conditions := p.describe(ctx)
	conditions.Fingerprint = p.fingerprintOf(checkOnly)
	if p.sender != nil { // where the owner keeps a secret is none of a sender's business
		shown := p.terms.Policy
		shown.Secrets = nil
		conditions.Policy = shown
	}
	return conditions
}

// Tested reports whether Wait would return at once.
func (p *Problem) Tested() bool { return isClosed(p.tested) }
