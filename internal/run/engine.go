package run

import (
	"context"
	"os"
	"sync"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// engine evaluates candidates for one spec.
type engine struct {
	*host
	layout      candidate.Layout
	reference   candidate.Source
	builders    [2]*language.Builder // by verifier.Side
	cache       *cache.Cache
	cacheFailed sync.Once
	toolchain   string // the view's fingerprint
	specHash    string
	timed       lease.Timed
	takeTurns   bool      // builds need the timed CPUs, as there are no others
	workerDirs  [2]string // by side; empty unless there is timing
}

// withEngine runs use inside a session, and cleans up after it. With timing, it
// first makes sure that this host can time at all.
func withEngine(ctx context.Context, s *spec.Spec, o Options, timing bool, use func(*engine) error) (err error) {
	e := &engine{layout: language.Layout(s)}
	if e.host, err = newHost(s, o); err != nil {
		return err
	}
	if e.reference, err = language.ReadReference(s); err != nil {
		return err
	}
	if timing {
		if err := e.planTiming(); err != nil {
			return err
		}
	}
	if err := e.open(ctx); err != nil {
		return err
	}
	defer e.close()
	if err := e.prepareBuilds(); err != nil {
		return err
	}
	for side := 0; timing && side < len(e.workerDirs); side++ {
		// runc looks for the runner when it creates a sandbox, which may be before it is built.
		if e.workerDirs[side], err = e.session.NewDir(files.Set{language.Runner: {Executable: true}}); err != nil {
			return err
		}
	}
	return use(e)
}

func (e *engine) planTiming() error {
	if _, err := sandbox.FindRuntime(policy.Runc); err != nil { // the verifier's
		return err
	}
	timed, spare, err := lease.Plan(e.cores, e.policy.Limits.Run.CPUs)
	if e.timed, e.takeTurns = timed, len(spare) == 0; !e.takeTurns {
		e.untimed = lease.Threads(spare)
	}
	return err
}

func (e *engine) prepareBuilds() (err error) {
	if e.cache, err = cache.Open(e.CacheDir, e.CacheSize); err != nil {
		return fault.Usage("give --cache a folder that can be written", "cannot use %q as the cache: %w", e.CacheDir, err)
	}
	if e.builders[verifier.Reference], err = language.ForReference(e.spec, e.view); err != nil {
		return err
	}
	if e.builders[verifier.Candidate], err = language.ForCandidates(e.spec, e.view, e.Private); err != nil {
		return err
	}
	e.toolchain = e.view.Fingerprint()
	if info, err := os.Stat(e.builders[verifier.Candidate].Compiler()); err == nil {
		e.toolchain = cache.Key(e.toolchain, info.Size(), info.ModTime().UnixNano())
	}
	e.specHash = cache.Key(string(e.spec.Text), e.reference.Files.Hash(), e.builders[verifier.Candidate].Headers())
	return nil
}

// newRecord starts the record of the candidate at path.
func (e *engine) newRecord(path string) report.Record {
	return report.Record{
		Schema: report.Schema, Spec: report.Valid(e.spec.Name), SpecSHA256: e.specHash, Candidate: report.Valid(path),
		MinSpeedup: e.spec.MinSpeedup, Timing: "sealed", Runtime: e.policy.Runtime,
	}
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
