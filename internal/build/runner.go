package build

import (
	"context"
	"sync"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/report"
)

// maxRunners bounds those that are remembered. Any other is read from the cache again.
const maxRunners = 8

// Runners lets specs share the build of a runner, and its files. The zero value is ready, and safe for concurrent use.
type Runners struct {
	mu    sync.Mutex
	byKey map[string]*runner
}

type runner struct {
	mu    sync.Mutex // held while it is being built
	files files.Set
}

func (r *Runners) of(key string) *runner {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey[key] == nil {
		if r.byKey == nil || len(r.byKey) == maxRunners {
			r.byKey = map[string]*runner{}
		}
		r.byKey[key] = &runner{}
	}
	return r.byKey[key]
}

// BuildRunner makes one attempt at the plan's Runner, and returns its files, which must not be changed.
// The task gets no reference and no candidate, so its result can serve anyone. toolchain
// is therefore the Config's without what keeps one sender's builds from another's.
func (b *Builder) BuildRunner(ctx context.Context, toolchain string, shared *Runners) (files.Set, *blame.Setback) {
	terms, recipe := b.config.Terms, *b.config.Plan.Runner
	task := environment.Build{
		Args: recipe.Command(nil), Env: recipe.Env, Limits: terms.Base.Build, Support: recipe.Support, SupportDir: language.SupportDir, IsRare: true,
	}
	key := cache.Key(cache.Format, task.Args, task.Env, recipe.Support.Hash(), recipe.Machine, toolchain, terms.Request.Vars, task.Limits)
	r := shared.of(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files != nil {
		return r.files, nil
	}
	built := b.findOrRun(ctx, job{recipe: recipe, task: task, key: key})
	if built.Setback != nil {
		return nil, built.Setback
	}
	defer built.Artifact.Close()
	set, err := built.Artifact.Read("")
	if err != nil {
		return nil, blame.Host(report.StageBuild, err)
	}
	r.files = set
	return set, nil
}
