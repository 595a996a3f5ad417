// Package intake turns requests from anyone into verdicts, in a process that is root.
//
// It decides what a request may ask for, gives its files a folder, keeps the problems that were
// used last, and puts the caller's own names back into the answer. Who a caller is, and
// whose turn comes next, is left to package server.
package intake

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/run"
)

// Options is what the owner offers.
type Options struct {
	// Run has the toolchains that a request may choose among, and the policy that sets its highest limits.
	Run run.Options
	// Images are those that a spec may name, besides the host: registry references, or absolute paths of archives.
	Images []string
	// Device is spec.CPU, spec.GPU or "". It is the --device of each request that has none, if its language can run there.
	Device string
	// MaxProblems bounds those that are kept loaded while no job uses them. 0 means DefaultMaxProblems.
	MaxProblems int
	// MaxLease bounds the time for which one job, or the test of one spec, has a lane to itself. 0 means DefaultMaxLease.
	MaxLease time.Duration
}

// The defaults.
const (
	DefaultMaxProblems = 32 // leaves room for those of a trainer's step
	DefaultMaxLease    = 10 * time.Minute
)

// Intake judges requests on one service. It is safe for concurrent use.
type Intake struct {
	offer    *offer
	service  *run.Service
	folders  *folders
	problems *problems
	maxLease time.Duration

	closing context.Context
	close   context.CancelCauseFunc
	// Each Judge holds this for reading, so that Close can wait for them.
	judging sync.RWMutex
}

// Open starts nothing, and needs no root until the first request. The caller must Close the intake.
func Open(o Options) (*Intake, error) {
	o.Run.KeepWarm = true
	return open(o, run.Open)
}

func open(o Options, openService func(run.Options) (*run.Service, error)) (*Intake, error) {
	offered, err := newOffer(o)
	if err != nil {
		return nil, err
	}
	service, err := openService(o.Run)
	if err != nil {
		return nil, err
	}
	in := &Intake{offer: offered, service: service, folders: &folders{newScratch: service.NewScratch}, maxLease: cmp.Or(o.MaxLease, DefaultMaxLease)}
	in.closing, in.close = context.WithCancelCause(context.Background())
	reserve := run.FreeMemory() / 4
	in.problems = &problems{
		most: cmp.Or(o.MaxProblems, DefaultMaxProblems), now: time.Now,
		isShortOfMemory: func() bool { return run.FreeMemory() < reserve },
	}
	return in, nil
}

// Start does now what the first request would, so that a host on which nothing can be judged says so at once.
func (in *Intake) Start(ctx context.Context) error {
	if _, err := in.folders.top(ctx); err != nil {
		return err
	}
	go in.anticipateTorch() // Close waits for it, or keeps it from starting
	return nil
}

var errClosed = fault.Host("send it again later", "the server stopped before this job had its outcome")

// Close ends the calls of Judge that still run, and leaves nothing behind. It may be repeated.
func (in *Intake) Close() {
	in.close(errClosed)
	in.judging.Lock()
	defer in.judging.Unlock()
	if in.service != nil {
		in.problems.close()
		in.folders.close()
		in.service.Close()
		in.service = nil
	}
}

// Judge does what a request asks. Callers with different names share no problem and no build.
//
// Whatever a candidate causes is in the record. An error is the request's fault if fault.IsUsage
// says so, and otherwise the host's. Once ctx is done, it is the cause of that.
func (in *Intake) Judge(ctx context.Context, caller string, r api.Request) (api.Outcome, error) {
	in.judging.RLock()
	defer in.judging.RUnlock()
	if in.closing.Err() != nil {
		return api.Outcome{}, errClosed
	}
	ctx, cancel := in.withAllowance(ctx, "this job")
	defer cancel(nil)
	defer context.AfterFunc(in.closing, func() { cancel(errClosed) })()

	j, err := newJob(caller, r)
	if err != nil {
		return api.Outcome{}, err
	}
	outcome, err := in.do(ctx, j)
	if err != nil && ctx.Err() != nil {
		return api.Outcome{}, context.Cause(ctx)
	}
	outcome, renameErr := j.names.outcome(outcome)
	return outcome, cmp.Or(j.names.error(err), renameErr)
}

// withAllowance bounds what no limit of a task does: a spec may ask for many cases and rounds, each within its timeout.
func (in *Intake) withAllowance(ctx context.Context, what string) (context.Context, context.CancelCauseFunc) {
	return lease.WithAllowance(ctx, in.maxLease, fault.Usage("use fewer or smaller cases, or fewer rounds; the server's owner can raise --max-lease",
		"%s had the timed hardware for %s, which is the most that the server allows", what, in.maxLease))
}

func (in *Intake) do(ctx context.Context, j *job) (o api.Outcome, err error) {
	loaded := in.problems.acquire(ctx, j.problemKey(), func(ctx context.Context, l *loaded) error { return in.load(ctx, j, l) })
	defer in.problems.release(loaded)
	select {
	case <-loaded.planned:
	case <-ctx.Done():
		return o, context.Cause(ctx)
	}
	j.names.add(loaded.names...)
	if loaded.err != nil {
		return o, loaded.err
	}
	p := loaded.problem
	switch j.mode {
	case api.Describe:
		if err = p.Await(ctx); err == nil {
			o.Run = new(p.Conditions(ctx, j.options.CheckOnly))
		}
	case api.Check:
		record, checkErr := p.Check(ctx)
		o.Record, err = &record, checkErr
	default:
		o.Record, err = in.evaluate(ctx, p, j)
	}
	if err != nil {
		return api.Outcome{Notes: loaded.notes.all()}, err
	}
	o.Notes = loaded.notes.all()
	if note, _ := p.Broken(); note != "" {
		o.Notes = append(o.Notes, note)
	}
	return o, nil
}
