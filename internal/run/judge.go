package run

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// openJudging builds the reference and tests the spec. A reference that fails is not
// an error here: it sets e.broken, and each candidate's record will say so. The
// caller must call closeLanes in any case.
func (e *engine) openJudging(ctx context.Context) error {
	e.Progress.Status("testing the spec %s against its reference", e.spec.Name)
	defer func() {
		if !e.runnerShared {
			close(e.runnerKnown)
		}
	}()
	var building sync.WaitGroup
	defer building.Wait()
	building.Go(func() { e.baseline = e.build(ctx, problem.Reference, e.reference) })
	if err := e.gatherTrusted(ctx); err != nil {
		return err
	}
	// Only its build can say what a torch problem's arrays are. Other verifiers start meanwhile.
	if e.plan.Resolve != nil {
		if building.Wait(); e.baseline.setback == nil {
			var err error
			if e.problem, err = e.plan.Resolve(e.shared()); err != nil {
				return &refusal{fault.Usage("use smaller sizes", "%s: %w", e.spec.Path, err), report.SpecRefused}
			}
		}
	}
	if err := e.checkMemory(); err != nil {
		return &refusal{err, report.SandboxFailed}
	}
	e.pool = newLanePool(e.lanes)
	s := e.testSpec(ctx, building.Wait)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s == nil, s.reason == report.Disturbed, s.reason == report.GPUFailed:
		return nil // each candidate has its own tries, and each lane tests the spec anew
	case s.reason == report.ReferenceFailed, s.reason == report.VerifierFailed && !s.transient:
		e.broken = s
		return nil
	case s.reason == report.SpecRefused:
		return &refusal{s.asError(fault.Usage), report.SpecRefused}
	}
	s.hint = cmp.Or(s.hint, "`kbench doctor` tests this host")
	return s.asError(fault.Host)
}

// refusal is an error that concerns one spec alone, so a suite can go on.
type refusal struct {
	error
	reason report.Reason
}

func (r *refusal) Unwrap() error { return r.error }

// gatherTrusted gets the verifier's image, and what the spec's own commands need.
func (e *engine) gatherTrusted(ctx context.Context) (err error) {
	if e.verifierRoot, e.verifierDigest, err = image.Verifier(ctx, e.session); err != nil {
		return err
	}
	if e.spec.Problem.HasChecker {
		if e.judgeRoot, err = e.rootOf(ctx, e.spec.Checker.Image); err != nil {
			return err
		}
	}
	if e.spec.Problem.HasChecker || e.plan.NeedsSpecFolder {
		e.specFolder, err = language.ReadSpecFolder(e.spec, slices.Concat(e.Private, e.Toolchains))
	}
	return err
}

// checkMemory refuses cases that the host cannot hold, and uses no more GPUs than it can feed.
func (e *engine) checkMemory() error {
	need, free := verifier.MemoryNeeded(&e.problem), availableMemory()
	if need > free {
		return fault.Host("use smaller cases, or a larger machine",
			"the largest case needs %s for its arenas, and %s of memory is available", policy.Size(need), policy.Size(free))
	}
	if fit := int(free / need); fit < len(e.lanes) {
		e.Progress.Note("warning: there is memory to use only %d of the %d GPUs", fit, len(e.lanes))
		e.lanes = e.lanes[:fit]
	}
	return nil
}

func (e *engine) testSpec(ctx context.Context, awaitBuild func()) *setback {
	l := e.pool.take(ctx)
	defer e.pool.put(l)
	return e.retry(ctx, "the test of the spec", func() *setback {
		var s *setback
		if len(e.problem.Args) > 0 {
			s = l.startVerifier(ctx)
		}
		if awaitBuild(); e.baseline.setback != nil {
			return e.baseline.setback.ofReference()
		}
		if s != nil {
			return s
		}
		if err := e.shareRunner(); err != nil {
			return hostSetback(report.StageStart, err)
		}
		j := e.control()
		defer j.discard()
		return l.leased(ctx, &j.record, func() *setback { return l.ready(ctx, j) })
	})
}

// shareRunner gives the workers' directories what the reference's build made for both sides.
func (e *engine) shareRunner() (err error) {
	if e.runnerShared {
		return nil
	}
	for _, l := range e.lanes {
		for _, dir := range l.dirs {
			err = errors.Join(err, e.shared().Write(dir, 0))
		}
	}
	if err == nil {
		e.runnerShared = true
		close(e.runnerKnown)
	}
	return err
}

func (e *engine) closeLanes() {
	var all sync.WaitGroup
	for _, l := range e.lanes {
		all.Go(l.close)
	}
	all.Wait()
}

// referenceArtifact adds what is not the build's to make.
func (e *engine) referenceArtifact() files.Set {
	artifact := maps.Clone(e.baseline.artifact)
	for name, file := range e.specFolder {
		artifact[language.SpecCopy+name] = file
	}
	return artifact
}

// control is a job in which the reference plays the candidate.
func (e *engine) control() *job {
	j := &job{built: e.baseline, source: e.reference, record: e.newRecord(e.spec.Reference), impostor: true}
	j.record.Compiled, j.record.SourceSHA256 = new(true), &e.reference.SHA256
	return j
}

// judgeAll gives each job its verdict on the first free lane, and yields them in order.
func (e *engine) judgeAll(ctx context.Context, jobs iter.Seq[*job], seed *problem.Seed) (judged <-chan *job, wait func()) {
	ordered := make(chan *job, 2*len(e.lanes))
	var running sync.WaitGroup
	running.Go(func() {
		defer close(ordered)
		for j := range jobs {
			// Where the reference does not build either, the toolchain may be what is wrong.
			unproved := e.baseline.setback != nil && j.setback != nil && j.setback.reason == report.BuildFailed
			if e.broken != nil && (j.pending() || unproved) {
				j.record.Correct = nil
				e.broken.record(&j.record)
			}
			if j.pending() {
				l := e.pool.take(ctx)
				running.Go(func() {
					l.evaluate(ctx, j, seed)
					e.pool.put(l)
					close(j.judged)
				})
			} else {
				close(j.judged)
			}
			if !send(ctx, ordered, j) {
				return
			}
			if len(e.lanes) == 1 { // nothing is gained by timing while its record is being written
				receive(ctx, j.finished)
			}
		}
	})
	return ordered, running.Wait
}

func (e *engine) shared() files.Set {
	shared := files.Set{}
	for name, file := range e.baseline.artifact {
		if name, ok := strings.CutPrefix(name, language.Shared); ok {
			shared[name] = file
		}
	}
	return shared
}
