package run

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/store"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Batch is the candidates of one command.
type Batch struct {
	Paths iter.Seq[string] // may block until the next one is known
	Names []string         // the same paths, if they are known beforehand
	roots []string         // as the user gave them
	Seed  *verifier.Seed   // nil draws a secret one for each candidate
	Store *store.Store     // nil stores nothing
}

// FindBatch expands the PATH arguments of a command. "-" reads paths from stdin.
func FindBatch(s *spec.Spec, paths []string, stdin io.Reader, progress *report.Progress) (Batch, error) {
	switch {
	case slices.Equal(paths, []string{"-"}):
		return Batch{Paths: candidate.Lines(stdin)}, nil
	case slices.Contains(paths, "-"):
		return Batch{}, fault.Usage("pass the other paths on standard input too", "- cannot be mixed with other paths")
	case len(paths) == 0:
		paths = []string{s.Candidates}
	}
	found, skipped, err := language.Layout(s).Find(paths)
	if len(skipped) > 0 {
		progress.Note("skipping what is not a candidate: %s", report.Plain(report.Clip(strings.Join(skipped, ", "), 200)))
	}
	return Batch{Paths: slices.Values(found), Names: found, roots: paths}, err
}

// private lists what the batch adds to the paths that no task may see.
func (b Batch) private() []string {
	if b.Store == nil {
		return b.roots
	}
	return append([]string{b.Store.Dir()}, b.roots...)
}

// job is one candidate on its way through the pipeline.
type job struct {
	built
	position string // "[3/10] "
	source   candidate.Source
	record   report.Record
	resumed  bool
	ready    chan struct{} // closed when it is built, or known not to need it
}

// pending reports whether the job still has no verdict.
func (j *job) pending() bool { return j.record.Verdict == "" }

// Evaluate judges the batch, and passes each record to emit in the order given,
// once it is stored. A spec that fails its own test gives an error and no records.
func Evaluate(ctx context.Context, s *spec.Spec, o Options, batch Batch, emit func(report.Record) error) error {
	o.Private = batch.private()
	return withEngine(ctx, s, o, true, func(e *engine) error {
		jobs, stop := e.buildAhead(ctx, batch)
		defer stop()
		judge, err := e.newJudge(ctx)
		if err != nil {
			return err
		}
		defer judge.close()
		if judge.broken != nil && judge.broken.failure.Log != nil {
			e.Progress.Note("%s\n%s", judge.broken.message, *judge.broken.failure.Log)
		}
		if batch.Store != nil {
			if err := batch.Store.Describe(judge.describe(ctx)); err != nil {
				return err
			}
		}
		for j := range jobs {
			if j.pending() {
				judge.evaluate(ctx, j, batch.Seed)
			}
			if ctx.Err() != nil {
				break // this record may show the interruption instead of the candidate
			}
			if batch.Store != nil && !j.resumed {
				if err := batch.Store.Append(j.record); err != nil {
					return err
				}
			}
			if err := emit(j.record); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	})
}

// Build compiles the reference and the batch into the cache. The record of a
// candidate that compiles has no verdict.
func Build(ctx context.Context, s *spec.Spec, o Options, batch Batch, emit func(report.Record) error) error {
	o.Private = batch.private()
	return withEngine(ctx, s, o, false, func(e *engine) error {
		jobs, stop := e.buildAhead(ctx, batch)
		defer stop()
		failed := e.build(ctx, verifier.Reference, e.reference).setback.ofReference()
		if failed != nil && ctx.Err() == nil {
			return failed.asError(fault.Host)
		}
		for j := range jobs {
			if ctx.Err() != nil {
				break
			}
			if err := emit(j.record); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	})
}

// Check tests the spec, and times the reference against a copy of itself.
func Check(ctx context.Context, s *spec.Spec, o Options) (record report.Record, err error) {
	err = withEngine(ctx, s, o, true, func(e *engine) error {
		judge, err := e.newJudge(ctx)
		if err != nil {
			return err
		}
		defer judge.close()
		if judge.broken != nil {
			return judge.broken.asError(fault.Usage)
		}
		j := &job{built: judge.baseline, source: e.reference, record: e.newRecord(s.Reference)}
		j.record.Compiled, j.record.SourceSHA256 = new(true), &e.reference.SHA256
		judge.evaluate(ctx, j, nil)
		switch record = j.record; {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case record.Verdict == report.Error && record.Reason != report.ReferenceFailed:
			return fault.Host("`kbench doctor` tests this host", "%s", record.Message)
		case record.Speedup == nil:
			return fault.Usage("make it depend on its inputs alone, or raise `tolerance`", "the reference fails against a copy of itself: %s", record.Message)
		}
		return nil
	})
	return record, err
}

// buildAhead yields the batch's jobs in order, each once it is ready. Only a few
// exist at a time, however long the batch. stop ends the builds and waits for them.
func (e *engine) buildAhead(ctx context.Context, batch Batch) (jobs iter.Seq[*job], stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	parallel := cmp.Or(e.Jobs, len(e.untimed))
	paths, queue, slots := make(chan string), make(chan *job, 2*parallel), make(chan struct{}, parallel)
	// Nothing waits for this one, as a read of standard input cannot be interrupted.
	go func() {
		defer close(paths)
		for path := range batch.Paths {
			if !send(ctx, paths, path) {
				return
			}
		}
	}()
	var running sync.WaitGroup
	running.Go(func() {
		defer close(queue)
		for number := 1; ; number++ {
			path, ok := receive(ctx, paths)
			j := &job{position: position(number, len(batch.Names)), ready: make(chan struct{})}
			if !ok || !send(ctx, slots, struct{}{}) || !send(ctx, queue, j) {
				return
			}
			running.Go(func() {
				e.prepare(ctx, j, path, batch.Store)
				close(j.ready)
				<-slots
			})
		}
	})
	return func(yield func(*job) bool) {
			for j := range queue {
				if <-j.ready; !yield(j) {
					return
				}
			}
		}, func() {
			cancel()
			running.Wait()
		}
}

// prepare reads and builds a candidate, unless stored has its verdict.
func (e *engine) prepare(ctx context.Context, j *job, path string, stored *store.Store) {
	var err error
	j.source, err = e.layout.Read(path)
	j.record = e.newRecord(path)
	r := &j.record
	if r.Warnings = j.source.Warnings; j.source.SHA256 != "" {
		r.SourceSHA256 = &j.source.SHA256
	}
	if stored != nil {
		if earlier, ok := stored.Finished(*r); ok {
			j.record, j.resumed = earlier, true
			return
		}
	}
	if err != nil {
		r.Compiled = new(false)
		(&setback{reason: report.BadSource, message: err.Error(), failure: report.Failure{Stage: report.StageSource}}).record(r)
		return
	}
	e.Progress.Status("%sbuilding %s", j.position, r.Candidate)
	j.built = e.build(ctx, verifier.Candidate, j.source)
	j.source.Files = nil
	if r.Cached = j.cached; j.setback == nil || !j.setback.transient {
		r.Compiled, r.Stages.Build = new(j.setback == nil), new(int64(j.took))
	}
	if j.setback != nil {
		j.setback.record(r)
	}
}

func position(number, total int) string {
	if total == 0 {
		return fmt.Sprintf("[%d] ", number)
	}
	return fmt.Sprintf("[%d/%d] ", number, total)
}

func send[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive[T any](ctx context.Context, from <-chan T) (v T, ok bool) {
	select {
	case v, ok = <-from:
	case <-ctx.Done():
	}
	return v, ok
}
