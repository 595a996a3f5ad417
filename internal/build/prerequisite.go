package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// maxMade keeps candidates with ever new requests from having a prerequisite made for each.
const maxMade = 3

var errMadeEnough = errors.New("this spec has had enough prerequisites made")

func (b *Builder) mayAsk(recipe language.Recipe) bool {
	return recipe.Prerequisite != nil && b.made.Load() < maxMade
}

// family names the prerequisites that suit this spec's builds.
func (b *Builder) family(p *language.Prerequisite) string {
	return cache.Key(b.config.Toolchain, b.config.Terms.Request.Vars, p.Inputs)[:16]
}

// withPrerequisites returns the job's task as it is if it has no use for them, or if they cannot be stored.
func (b *Builder) withPrerequisites(j job, mayAsk bool) environment.Build {
	task, p := j.task, j.recipe.Prerequisite
	if p == nil {
		return task
	}
	if dir, err := b.config.Sandbox.Prerequisites(); err == nil {
		task.Mounts = []specs.Mount{sandbox.ReadOnly(dir, p.Dir)}
		task.Env = slices.Concat(task.Env, p.Env(b.family(p), mayAsk))
	}
	return task
}

// readRequest returns nil if the build asked for nothing. One that is too long to read is cut, and then refused.
func readRequest(dir string, p *language.Prerequisite) *string {
	f, info, err := files.Open(filepath.Join(dir, p.RequestFile))
	if err != nil {
		return nil
	}
	defer f.Close()
	if info.IsDir() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(f, 64<<10)) // whatever it holds is checked before it is obeyed
	return new(string(text))
}

// makePrerequisite stores what a candidate asked for. Builds can do without it.
func (b *Builder) makePrerequisite(ctx context.Context, j job, request string) {
	p := j.recipe.Prerequisite
	// Other candidates will use the result, so the task gets nothing of this one's but the request.
	task := environment.Build{
		Args: p.Command(request), Env: j.recipe.Env, Support: j.recipe.Support, SupportDir: language.SupportDir, CPUs: j.task.CPUs,
		Limits: j.task.Limits.AtLeast(b.config.Terms.Base.Build).AtLeast(policy.Limits{Disk: p.Bytes}), IsRare: true,
	}
	if task.Args == nil {
		return
	}
	err := b.config.Sandbox.AddPrerequisite(ctx, p.Name(b.family(p), request), func(dir string) error {
		if b.made.Add(1) > maxMade {
			return errMadeEnough
		}
		b.config.Progress.Status(p.Making, request)
		return b.runInto(ctx, task, dir, p.Bytes)
	})
	if err != nil && !errors.Is(err, errMadeEnough) && ctx.Err() == nil {
		b.made.Store(maxMade)
		b.config.Progress.Note("note: %s: %v", p.Lacking, err)
	}
}

// runInto copies a task's output to dir.
func (b *Builder) runInto(ctx context.Context, task environment.Build, dir string, most policy.Size) error {
	outcome, workspace, err := b.config.Sandbox.RunBuild(ctx, task)
	if err != nil {
		return err
	}
	defer workspace.Close()
	switch {
	case outcome.Exceeded != "":
		return fmt.Errorf("its build reached limits.build.%s", outcome.Exceeded)
	case outcome.Status != 0:
		return fmt.Errorf("its build %s: %s", blame.DescribeExit(outcome.Status), blame.LastLine(outcome.Log))
	}
	target, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	copier := files.Copier{MaxBytes: int64(most), Own: func(*os.File) error { return nil }}
	return copier.Copy(workspace.Path(problem.OutDir), target)
}
