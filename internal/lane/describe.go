package lane

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Bounds on what a description may leave.
const (
	maxDescriptionBytes = 256 << 20
	maxDescriptionFiles = 4096
)

// Describe makes one attempt to run a description on the bench's GPU, under the lease, and
// adds what it leaves to shared. It needs no Admit.
func (b *Bench) Describe(ctx context.Context, d language.Description, shared files.Set) *blame.Setback {
	var added files.Set
	s := b.leased(ctx, &report.Record{}, func() (s *blame.Setback) {
		added, s = b.describe(ctx, d, shared)
		return s
	})
	if s == nil {
		maps.Copy(shared, added)
	}
	return s
}

func (b *Bench) describe(ctx context.Context, d language.Description, shared files.Set) (files.Set, *blame.Setback) {
	t, cpus := b.target, b.lane.timed.Workers
	support := files.Set{}
	maps.Copy(support, t.runner.set)
	maps.Copy(support, shared)
	dir, err := t.config.Sandbox.NewDir(support)
	defer os.RemoveAll(dir)
	if err != nil {
		return nil, blame.Host(report.StageBuild, err)
	}
	// It finishes the reference's build, so it has that build's limits.
	limits := t.terms.Policy.Limits.Build.AtLeast(t.terms.Base.Build)
	limits.CPUs = len(cpus)
	task, err := t.config.Sandbox.Task(policy.Reference, limits, cpus)
	if err != nil {
		return nil, blame.Host(report.StageBuild, err)
	}
	task.Args, task.Devices = d.Args, b.devices
	task.Env = slices.Concat(d.Env, task.Env)
	task.Mounts = append(task.Mounts, sandbox.ReadOnly(dir, language.SupportDir))

	w, err := launch(ctx, t.config.Sandbox, task)
	if err != nil {
		return nil, blame.Host(report.StageBuild, err)
	}
	defer w.close()
	outcome := runToEnd(ctx, w.task, cpus, limits.Timeout)
	if outcome.Err != nil {
		return nil, blame.Host(report.StageBuild, outcome.Err)
	}
	if s := blame.Build(endOf(outcome), limits); s != nil {
		return nil, blame.OfReference(s)
	}
	reader := files.Reader{MaxBytes: maxDescriptionBytes, MaxEntries: maxDescriptionFiles}
	added, err := reader.Tree(w.workspace.Path(problem.OutDir))
	if err != nil {
		return nil, blame.OfReference(blame.BuildFailed(fmt.Sprint("its description cannot be used: ", err), outcome.Log))
	}
	return added, nil
}

func runToEnd(ctx context.Context, task Task, cpus []int, timeout time.Duration) problem.Outcome {
	if err := task.Start(ctx, cpus); err != nil {
		return problem.Outcome{Err: err}
	}
	select {
	case <-task.Done():
		return task.Stop()
	case <-ctx.Done():
		return problem.Outcome{Err: context.Cause(ctx)}
	case <-time.After(timeout):
		outcome := task.Stop()
		outcome.Exceeded = problem.LimitTimeout
		return outcome
	}
}
