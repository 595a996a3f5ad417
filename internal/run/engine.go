package run

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spec"
)

// engine evaluates candidates for one spec.
type engine struct {
	*host
	layout      candidate.Layout
	reference   candidate.Source
	plan        language.Plan
	problem     problem.Problem
	cache       *cache.Cache
	cacheFailed sync.Once
	toolchain   string // the view's fingerprint
	specHash    string
	gpus        []*gpu.Device
	headers     headers

	// The rest is set only for timing.
	lanes           []*lane
	pool            *lanePool
	warmLane        *lane         // where every job will go, if that is known beforehand
	runnerKnown     chan struct{} // closed once runnerShared is final
	runnerShared    bool          // the workers' directories have the runner
	snapshotsProbed sync.Once
	coldStarts      atomic.Bool // snapshots do not work here
	takeTurns       bool        // builds need the timed CPUs, as there are too few others
	baseline        built
	broken          *setback // the reference cannot work, so no candidate can be judged
	verifierRoot    sandbox.Root
	verifierDigest  string
	judgeRoot       sandbox.Root
	specFolder      files.Set
}

// withEngine runs use inside a session, and cleans up after it. With timing, it
// first makes sure that this host can time at all.
func withEngine(ctx context.Context, s *spec.Spec, o Options, timing bool, use func(*engine) error) (err error) {
	e := &engine{problem: s.Problem, layout: language.Of(s).Layout(s), runnerKnown: make(chan struct{})}
	if e.host, err = newHost(s, o); err != nil {
		return err
	}
	if !policy.IsFile(e.policy.Name) {
		floor := language.Of(s).Floor()
		e.base.Build, e.base.Run = e.base.Build.AtLeast(floor.Build), e.base.Run.AtLeast(floor.Run)
		e.policy.Limits = e.base.With(s.Limits)
	}
	if e.reference, err = language.Of(s).ReadReference(s); err != nil {
		return err
	}
	if s.Problem.GPU && (timing || s.Build.Arch == "") {
		// A build can do without, and says so itself if it cannot.
		if e.gpus, err = e.findGPUs(); err != nil && timing {
			return err
		}
	}
	if timing {
		if err := e.planLanes(ctx); err != nil {
			return err
		}
	}
	if err := e.open(ctx); err != nil {
		return err
	}
	defer e.close()
	if err := cmp.Or(e.prepareBuilds(), e.makeWorkerDirs()); err != nil {
		return err
	}
	return use(e)
}

func (e *engine) prepareBuilds() (err error) {
	if e.cache, err = cache.Open(e.CacheDir, e.CacheSize); err != nil {
		return fault.Usage("give --cache a folder that can be written", "cannot use %q as the cache: %w", e.CacheDir, err)
	}
	h := language.Host{Tools: e.view, Private: e.Private}
	for _, d := range e.gpus {
		h.Archs = append(h.Archs, d.Arch)
	}
	if e.plan, err = language.Of(e.spec).Plan(e.spec, h); err != nil {
		return err
	}
	e.toolchain = e.view.Fingerprint()
	if info, err := os.Stat(e.plan.Compiler); err == nil && e.spec.Image == "" {
		e.toolchain = cache.Key(e.toolchain, info.Size(), info.ModTime().UnixNano())
	}
	e.specHash = specHash(e.spec, e.reference, e.plan.Recipes[problem.Candidate].Includes)
	return nil
}

func specHash(s *spec.Spec, reference candidate.Source, includes string) string {
	return cache.Key(string(s.Text), reference.Files.Hash(), includes)
}

// newRecord starts the record of the candidate at path.
func newRecord(s *spec.Spec, hash, path string) report.Record {
	return report.Record{
		Schema: report.Schema, Spec: report.Valid(s.Name), SpecSHA256: hash, Candidate: report.Valid(path),
		MinSpeedup: s.Problem.MinSpeedup, Timing: string(s.Problem.Level), Runtime: policy.Runc,
	}
}

func (e *engine) newRecord(path string) report.Record {
	r := newRecord(e.spec, e.specHash, path)
	r.Runtime = e.policy.Runtime
	return r
}

// retry gives attempt a second try if the machinery, not the code, failed the first.
func (e *engine) retry(ctx context.Context, what string, attempt func() *setback) *setback {
	for try := 1; ; try++ {
		s := attempt()
		if s == nil || !s.transient || ctx.Err() != nil {
			return s
		}
		// After the last try too, so that the next candidate has both of its own.
		if err := e.session.Recover(ctx); err != nil {
			return hostSetback(s.failure.Stage, err)
		}
		if try == 2 {
			return s
		}
		e.Progress.Note("retrying %s: %s", what, s.message)
	}
}
