// Package run is the pipeline: it has candidates built and timed, in an order that keeps
// the machine busy, and writes their records.
//
// A Service lasts as long as the process, and a Problem as long as one spec is in use.
// Each candidate has a goroutine, which runs Problem.evaluate.
package run

import (
	"cmp"
	"context"
	"sync"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/build"
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lane"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spare"
)

// Options is what the user chose outside any spec.
type Options struct {
	Sandbox      sandbox.Config
	Chosen       environment.Isolation // outranks a spec
	Configured   environment.Isolation // ranks below it
	Toolchains   []string              // come before a spec's
	CacheDir     string
	CacheSize    int64
	Jobs         int      // builds at once; 0 for one per CPU
	GPUs         []string // indices or UUIDs; nil for all
	GPUAllowance lane.GPUAllowance
	OutDir       string // the run's folder, or ""
	// KeepWarm has sandboxes wait for whatever spec comes next, for as long as the service is open.
	KeepWarm bool
	Version  string
	Progress *report.Progress
}

// Environment returns the options that decide what tasks see.
func (o Options) Environment() environment.Options {
	return environment.Options{
		Sandbox: o.Sandbox, Chosen: o.Chosen, Configured: o.Configured, Toolchains: o.Toolchains,
		OutDir: o.OutDir, Private: []string{o.CacheDir}, Progress: o.Progress,
	}
}

// Service evaluates candidates of any number of specs at once. It is safe for concurrent use.
type Service struct {
	options        Options
	host           host
	pool           *lane.Pool
	schedule       *schedule
	openCache      func() (*cache.Cache, error)
	spares         *spare.Stock
	stopRestocking func()
	runners        build.Runners
	placing        sync.Mutex // held while the untimed work moves to other CPUs

	// Clean-up waits for its turn in the background, until closing is done.
	chores       sync.WaitGroup
	closing      context.Context
	startClosing context.CancelFunc
}

// Open starts nothing, and needs no root, until a spec is loaded. The caller must Close the service.
func Open(o Options) (*Service, error) {
	machine := lane.ThisMachine{Wanted: o.GPUs, Allowed: o.GPUAllowance, Progress: o.Progress}
	real, err := environment.NewHost(o.Environment())
	if err != nil {
		return nil, err
	}
	return newService(o, containerHost{real}, machine), nil
}

func newService(o Options, h host, machine lane.Machine) *Service {
	s := &Service{options: o, host: h, stopRestocking: func() {}}
	s.spares = spare.NewStock(func() bool { return lane.HasRoom(machine) })
	h.UseSpares(s.spares)
	s.pool = lane.NewPool(machine, h.Leases(), s.spares, o.Progress)
	s.schedule = &schedule{jobs: cmp.Or(o.Jobs, s.pool.BuildsAtOnce(h.Leases().UntimedCPUs()))}
	s.closing, s.startClosing = context.WithCancel(context.Background())
	s.openCache = sync.OnceValues(func() (*cache.Cache, error) {
		c, err := cache.Open(o.CacheDir, o.CacheSize)
		if err != nil {
			return nil, fault.Usage("give --cache a folder that can be written", "cannot use %q as the cache: %w", o.CacheDir, err)
		}
		return c, nil
	})
	if o.KeepWarm {
		s.stopRestocking = s.keepSpares(spare.AnySpec)
	}
	return s
}

// Close leaves nothing behind. Every Problem must have been closed.
func (s *Service) Close() {
	s.startClosing()
	s.stopRestocking()
	s.chores.Go(s.spares.Close)
	s.chores.Wait()
	s.host.Close()
}

// placeUntimedWork keeps it off the CPUs of every lane so far, or else has it take turns with them.
func (s *Service) placeUntimedWork() {
	s.placing.Lock()
	defer s.placing.Unlock()
	cpus, apart := s.pool.Untimed()
	s.host.KeepOn(cpus)
	s.schedule.configure(cmp.Or(s.options.Jobs, s.pool.BuildsAtOnce(len(cpus))), !apart)
}

// cleanUp runs remove in the background when that disturbs no timing, and then gives up the place.
func (s *Service) cleanUp(at *place, remove func()) {
	turn := at.request(wish{stage: chore})
	s.chores.Go(func() {
		defer at.leave()
		if turn.wait(s.closing) == nil {
			if _, release, err := s.host.Leases().Share(s.closing, 1, "cleaning up"); err == nil {
				defer release()
			}
		}
		remove()
	})
}

// retry repeats attempt for as long as the policy next says so.
func (s *Service) retry(ctx context.Context, what string, next func([]*blame.Setback) (blame.Step, *blame.Setback),
	attempt func() *blame.Setback,
) (blame.Step, *blame.Setback) {
	var history []*blame.Setback
	for {
		last := attempt()
		if ctx.Err() != nil {
			return blame.Conclude, last
		}
		// After the last try too, so that the next candidate has all of its own.
		if last.IsTransient() {
			if err := s.host.Recover(ctx); err != nil {
				return blame.Conclude, blame.Host(last.Failure.Stage, err)
			}
		}
		history = append(history, last)
		step, standing := next(history)
		if step != blame.Retry {
			return step, standing
		}
		s.options.Progress.Note("retrying %s: %s", what, last.Message)
	}
}
