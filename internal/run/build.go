package run

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Bounds on what a build may leave.
const (
	maxArtifactBytes = 256 << 20
	maxArtifactFiles = 4096
)

// built is the result of one build.
type built struct {
	artifact files.Set
	cached   bool
	took     time.Duration // not counting any wait for CPUs
	setback  *setback
}

// build compiles source in a task, or finds the result in the cache.
func (e *engine) build(ctx context.Context, side problem.Side, source candidate.Source) (b built) {
	limits := e.policy.Limits.Build
	if side == problem.Reference {
		limits = limits.AtLeast(e.base.Build) // a spec lowers them for its candidates' sake
	}
	recipe := e.plan.Recipes[side]
	// The limits are in the key so that a verdict never depends on what is cached.
	key := cache.Key(source.Files.Hash(), recipe.Command(source.Files), recipe.Env, recipe.Support.Hash(), recipe.Machine,
		e.toolchain, e.spec.Env, limits, e.policy.Network.Build.String())
	start := time.Now()
	if b.artifact, b.cached = e.cache.Get(key); b.cached {
		b.took = time.Since(start)
		return b
	}
	b.setback = e.retry(ctx, "the build of "+source.Main, func() *setback {
		cpus, release, err := e.share(ctx, limits.CPUs, "building for "+e.spec.Name)
		if err != nil {
			return hostSetback(report.StageBuild, err)
		}
		defer release()
		compile := func(mayAsk bool) {
			start = time.Now()
			b.artifact, b.setback = e.compile(ctx, source, recipe, mayAsk, limits, cpus)
			b.took = time.Since(start)
		}
		mayAsk := e.headers.wanted()
		compile(mayAsk)
		if recipe.Prerequisite == nil || !mayAsk {
			return b.setback
		}
		if flags, asks := b.artifact[recipe.Prerequisite.RequestFile]; asks {
			e.makeHeader(ctx, string(flags.Data), cpus)
			compile(false)
		}
		return b.setback
	})
	if b.setback != nil {
		b.setback.failure.Stage = report.StageBuild
	} else if err := e.cache.Put(key, b.artifact); err != nil {
		e.cacheFailed.Do(func() { e.Progress.Note("warning: builds are not being cached: %v", err) })
	}
	return b
}

func (e *engine) compile(ctx context.Context, source candidate.Source, recipe language.Recipe, mayAsk bool, limits policy.Limits, cpus []int) (files.Set, *setback) {
	workspace, err := e.session.NewWorkspace(policy.Build, limits.Disk)
	if err != nil {
		return nil, hostSetback(report.StageBuild, err)
	}
	defer workspace.Close()
	if err = source.Files.Write(workspace.Path(problem.WorkDir), policy.Build.UID()); errors.Is(err, syscall.ENOSPC) {
		return nil, exceeded(problem.LimitDisk, "build", limits)
	}
	if err != nil {
		return nil, hostSetback(report.StageBuild, err)
	}
	outcome, err := e.runBuild(ctx, recipe.Command(source.Files), recipe, mayAsk, limits, cpus, workspace, surroundings(source)...)
	if err != nil {
		return nil, hostSetback(report.StageBuild, err)
	}
	log := language.Relabel(outcome.Log, e.spec.Source, source.Main)
	if outcome.Exceeded != "" {
		s := exceeded(outcome.Exceeded, "build", limits)
		s.message = "build: " + s.message
		return nil, s.withLog(log)
	}
	failed := func(message string) *setback {
		return (&setback{reason: report.BuildFailed, message: report.Clip(message, 500)}).withLog(log)
	}
	if outcome.Status != 0 {
		return nil, failed(cmp.Or(e.plan.Diagnose(log), "the build "+describeExit(outcome.Status)))
	}
	reader := files.Reader{MaxBytes: maxArtifactBytes, MaxEntries: maxArtifactFiles}
	artifact, err := reader.Tree(workspace.Path(problem.OutDir))
	if err != nil {
		return nil, failed("the build's output cannot be used: " + err.Error())
	}
	if _, ok := artifact[recipe.Product]; !ok && recipe.Product != "" {
		return nil, failed("the build wrote no shared library to $KBENCH_OUTPUT")
	}
	return artifact, nil
}

func (e *engine) runBuild(ctx context.Context, args []string, recipe language.Recipe, mayAsk bool, limits policy.Limits, cpus []int,
	workspace *sandbox.Workspace, private ...string,
) (problem.Outcome, error) {
	task, err := e.task(policy.Build, limits, cpus, private...)
	if err != nil {
		return problem.Outcome{}, err
	}
	support, err := e.session.NewDir(recipe.Support)
	defer os.RemoveAll(support)
	if err != nil {
		return problem.Outcome{}, err
	}
	task.Workspace, task.Args, task.Env = workspace, args, slices.Concat(recipe.Env, task.Env)
	task.Mounts = slices.Concat(task.Mounts, []specs.Mount{sandbox.ReadOnly(support, language.SupportDir)})
	if p := recipe.Prerequisite; p != nil {
		if dir, err := e.images.Headers(); err == nil {
			task.Mounts = append(task.Mounts, sandbox.ReadOnly(dir, p.Dir))
			task.Env = slices.Concat(p.Env(e.headerFamily(), mayAsk), task.Env)
		}
	}
	return e.run(ctx, task)
}

// surroundings lists where other candidates are likely to lie. A path read from
// standard input is in no folder that was known beforehand.
func surroundings(source candidate.Source) []string {
	return []string{filepath.Dir(source.Path), source.Path}
}
