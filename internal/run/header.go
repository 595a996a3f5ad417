package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
)

const (
	// headersPerRun keeps candidates with ever new flags from paying for a header each.
	headersPerRun = 3
	headerBytes   = 3 << 30
)

// headers counts the precompiled headers that this run has made.
type headers struct{ made atomic.Int64 }

func (h *headers) wanted() bool { return h.made.Load() < headersPerRun }

func (e *engine) headerFamily() string {
	return cache.Key(e.toolchain, e.spec.Env, e.plan.Recipes[problem.Candidate].Prerequisite.Inputs)[:16]
}

// makeHeader stores the header for flags, which a candidate chose. Builds can do without it.
func (e *engine) makeHeader(ctx context.Context, flags string, cpus []int) {
	recipe := e.plan.Recipes[problem.Candidate]
	header := recipe.Prerequisite
	args := header.Command(flags)
	recipe.Prerequisite = nil
	if args == nil {
		return
	}
	err := e.images.AddHeader(ctx, header.Name(e.headerFamily(), flags), func(dir string) error {
		if !e.headers.wanted() {
			return errEnoughHeaders
		}
		e.headers.made.Add(1)
		e.Progress.Status("precompiling torch's header for the flags %q, which is done once", flags)
		return e.compileHeader(ctx, args, recipe, cpus, dir)
	})
	if err != nil && !errors.Is(err, errEnoughHeaders) && ctx.Err() == nil {
		e.headers.made.Store(headersPerRun)
		e.Progress.Note("note: extensions compile without a precompiled header: %v", err)
	}
}

var errEnoughHeaders = errors.New("this run has made enough headers")

func (e *engine) compileHeader(ctx context.Context, args []string, recipe language.Recipe, cpus []int, dir string) error {
	limits := e.policy.Limits.Build.AtLeast(e.base.Build).AtLeast(policy.Limits{Disk: headerBytes})
	workspace, err := e.session.NewWorkspace(policy.Build, limits.Disk)
	if err != nil {
		return err
	}
	defer workspace.Close()
	outcome, err := e.runBuild(ctx, args, recipe, false, limits, cpus, workspace)
	switch {
	case err != nil:
		return err
	case outcome.Exceeded != "":
		return fmt.Errorf("its build reached limits.build.%s", outcome.Exceeded)
	case outcome.Status != 0:
		return fmt.Errorf("its build %s: %s", describeExit(outcome.Status), lastLine(outcome.Log))
	}
	target, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	copier := files.Copier{MaxBytes: headerBytes, Own: func(*os.File) error { return nil }}
	return copier.Copy(workspace.Path(problem.OutDir), target)
}
