package lane

import (
	"context"
	"os"
	"sync"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Target is one spec on the lanes that suit it. Its owner calls NewTarget, Open, GetImages,
// SetRunner, Admit and SetReference in that order, and at last Close. A bench can Describe after
// SetRunner, start after Admit, and test or time once SetReference is done too.
type Target struct {
	pool    *Pool
	terms   environment.Terms
	benches []*Bench // one on each lane
	config  Config

	verifierRoot, checkerRoot sandbox.Root

	hostMemory   int64 // that benches may use in all
	workerMemory int64 // that a worker may use beyond the policy's limit
	specFolder   files.Set
	reference    *cache.Artifact
	runner       runnerFiles // of gated workers
}

// Config is what a spec's workers and verifiers are made from.
type Config struct {
	Sandbox      Sandbox
	Workers      [2]language.Worker // by side
	Source       string             // the name of a candidate's main file in a task
	Reference    candidate.Source
	Checker      []string // the spec's own `verifier` command, or nil
	CheckerImage string   // "" for the spec's own
}

// NewTarget makes sure that this host can time under terms. It needs no root, and starts nothing.
func (p *Pool) NewTarget(ctx context.Context, terms environment.Terms, needsGPU bool) (*Target, error) {
	lanes, err := p.lanesOf(shape{needsGPU, terms.Policy.Limits.Run.CPUs})
	if err != nil {
		return nil, err
	}
	t := &Target{pool: p, terms: terms}
	for _, l := range lanes {
		b := &Bench{target: t, lane: l}
		b.fit.Store(&fit{}) // until Admit, it needs no memory
		if l.gpu != nil {
			if b.devices, err = l.gpu.Admit(ctx, terms.Policy.Runtime); err != nil {
				return nil, err
			}
		}
		t.benches = append(t.benches, b)
	}
	return t, nil
}

// Lanes returns how many candidates can be timed at once.
func (t *Target) Lanes() int { return len(t.benches) }

// Timed returns the CPUs of the first lane.
func (t *Target) Timed() lease.Timed { return t.benches[0].lane.timed }

// Open makes the benches' directories. From then on, runners that are not gated can stand by.
func (t *Target) Open(c Config) (err error) {
	t.config = c
	for _, b := range t.benches {
		for side := range b.dirs {
			if b.dirs[side], err = c.Sandbox.NewDir(nil); err != nil {
				return err
			}
		}
		if c.Workers[problem.Reference].KeptDir != "" {
			if b.kept, err = c.Sandbox.NewWorkspace(policy.Reference, t.terms.Policy.Limits.Run.Disk); err != nil {
				return err
			}
		}
	}
	return nil
}

// GetImages gets those of the verifier and the checker, and returns the digest of the verifier's.
func (t *Target) GetImages(ctx context.Context) (digest string, err error) {
	if t.verifierRoot, err = t.config.Sandbox.VerifierRoot(ctx); err != nil {
		return "", err
	}
	if t.config.Checker != nil {
		t.checkerRoot, err = t.config.Sandbox.RootOf(ctx, t.config.CheckerImage)
	}
	return t.verifierRoot.Name, err
}

// SetRunner borrows the files with which gated workers start. Other workers need none.
func (t *Target) SetRunner(set files.Set) { t.runner = runnerFiles{set, set.Hash()} }

// Admit refuses a problem that the host or a GPU cannot hold. specFolder is for the spec's own commands.
func (t *Target) Admit(p problem.Problem, specFolder files.Set) error {
	t.specFolder, t.hostMemory = specFolder, t.pool.memory()
	// Workers are made before it is known whether a GPU can be sealed, so they get room for either level.
	staged := p
	staged.Level = problem.Audited
	t.workerMemory = int64(t.config.Workers[problem.Reference].ArenaCopies * verifier.SizesOf(&staged, 0).Slots)
	for _, b := range t.benches {
		var reserved int64
		if b.lane.gpu != nil {
			reserved = contextBytes(b.lane.gpu)
		}
		f, err := b.fitTo(p, reserved)
		if err != nil {
			return err
		}
		b.fit.Store(f)
	}
	if room := int(t.hostMemory / t.benches[0].fit.Load().sizes.HostMemory); room < len(t.benches) {
		t.pool.progress.Note("warning: there is memory to use only %d of the %d GPUs", room, len(t.benches))
	}
	return nil
}

// SetReference borrows the reference's artifact until Close, and gives both sides what
// its build shared. From then on, gated runners can stand by too.
func (t *Target) SetReference(artifact *cache.Artifact, shared files.Set) error {
	t.reference = artifact
	for _, b := range t.benches {
		for _, dir := range b.dirs {
			if err := shared.Write(dir, os.Geteuid()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close removes the benches. None may be in use.
func (t *Target) Close() {
	var all sync.WaitGroup
	for _, b := range t.benches {
		all.Go(b.remove)
	}
	all.Wait()
}
