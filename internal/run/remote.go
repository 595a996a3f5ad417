package run

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/client"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
)

// maxJobs bounds those that a Remote has on its server. It is enough to keep builds ahead of the timing.
const maxJobs = 32

// RemoteOptions is what the user chose outside any spec.
type RemoteOptions struct {
	Client *client.Client
	Job    api.Options // a batch adds its own
	// ConfiguredPolicy is for the specs that name none.
	ConfiguredPolicy string
	OutDir           string // the run's folder, or ""
	Progress         *report.Progress
}

// JobFor returns the options of a spec's jobs.
func (o RemoteOptions) JobFor(s *spec.Spec) api.Options {
	job := o.Job
	if s.Policy == "" {
		job.Policy = cmp.Or(job.Policy, o.ConfiguredPolicy)
	}
	return job
}

// Remote is a Service whose sandboxes are a server's. It reads the sources, and orders and
// stores the records, with the same code. It needs no root.
type Remote struct {
	options RemoteOptions
	jobs    chan struct{} // holds one for each that the server has
}

// NewRemote sends nothing yet.
func NewRemote(o RemoteOptions) *Remote { return &Remote{o, make(chan struct{}, maxJobs)} }

// Evaluate is Service.Evaluate.
func (r *Remote) Evaluate(ctx context.Context, batch Batch, out Output) error {
	return r.runBatch(ctx, batch, out, api.Evaluate)
}

// Build is Service.Build. The cache is the server's.
func (r *Remote) Build(ctx context.Context, batch Batch, emit func(report.Record) error) error {
	return r.runBatch(ctx, batch, Output{Emit: emit}, api.Build)
}

func (r *Remote) runBatch(ctx context.Context, batch Batch, out Output, mode api.Mode) error {
	return inOrder(ctx, func(ctx context.Context, add func(step)) {
		p, err := r.gather(batch, mode)
		if err != nil {
			add(func() error { return err })
			return
		}
		p.start(ctx)
		add(func() error { return p.announce(out) })
		p.submitAll(ctx, batch, out, add)
		err = p.finish() // not in a step, which an error would skip: the jobs must be cancelled before kbench exits
		add(func() error { return err })
	})
}

// EvaluateSuite is Service.EvaluateSuite, except that the server also tests the specs whose candidates all have verdicts.
func (r *Remote) EvaluateSuite(ctx context.Context, suite iter.Seq2[Batch, error], out Output) error {
	var working sync.WaitGroup
	defer working.Wait()
	return inOrder(ctx, func(ctx context.Context, add func(step)) {
		for batch, err := range suite {
			if err == nil && batch.Unread != nil {
				add(func() error { return out.deliverUnread(batch) })
				continue
			}
			var p *remoteProblem
			if err == nil {
				p, err = r.gather(batch, api.Evaluate)
			}
			if err != nil || ctx.Err() != nil {
				add(func() error { return err })
				return
			}
			p.start(ctx)
			add(func() error {
				err := p.announce(out)
				if reason := api.ReasonOf(err); reason != "" {
					return p.deliverRefusal(batch, out, reason)
				}
				return err
			})
			p.submitAll(ctx, batch, out, add)
			finished := make(chan error, 1)
			working.Go(func() { finished <- p.finish() })
			add(func() error {
				if err := <-finished; p.failure == nil { // or else the first step has dealt with it
					return err
				}
				return nil
			})
		}
	})
}

// Check is Service.Check.
func (r *Remote) Check(ctx context.Context, evalSpec *spec.Spec) (report.Record, error) {
	p, err := r.gather(Batch{Spec: evalSpec}, api.Check)
	if err != nil {
		return report.Record{}, err
	}
	r.options.Progress.Status("timing %s", report.Valid(evalSpec.Reference))
	record, err := p.recordOf(r.options.Client.Do(ctx, p.request(api.Check, nil)))
	if err == nil && (record.Low == nil || record.High == nil) {
		err = r.incomplete()
	}
	record.Candidate = report.Valid(evalSpec.Reference)
	return record, err
}

func (r *Remote) incomplete() error {
	return fault.Host("give both machines the same version of kbench", "the server at %s gave an incomplete answer", r.options.Client.Address())
}

// reserve waits for room for one more job. The caller must release it.
func (r *Remote) reserve(ctx context.Context) (release func(), err error) {
	select {
	case r.jobs <- struct{}{}:
		return func() { <-r.jobs }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
