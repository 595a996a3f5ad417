package run

import (
	"context"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/store"
)

// Batch is the candidates of one command.
type Batch struct {
	Paths iter.Seq[string] // may block until the next one is known
	Names []string         // the same paths, if they are known beforehand
	roots []string         // as the user gave them
	Seed  *problem.Seed    // nil draws a secret one for each candidate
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
	found, skipped, err := language.Of(s).Layout(s).Find(paths)
	if len(skipped) > 0 {
		progress.Note("skipping what is not a candidate: %s", report.Plain(report.Clip(strings.Join(skipped, ", "), 200)))
	}
	return Batch{Paths: slices.Values(found), Names: found, roots: paths}, err
}

// Evaluate judges the batch, and passes each record to emit in the order given,
// once it is stored. A spec that fails its own test gives an error and no records.
func Evaluate(ctx context.Context, s *spec.Spec, o Options, batch Batch, emit func(report.Record) error) error {
	o.Private = batch.roots
	return withEngine(ctx, s, o, true, func(e *engine) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		jobs, stop := e.buildAhead(ctx, batch)
		defer stop()
		defer e.closeLanes()
		if err := e.openJudging(ctx); err != nil {
			return err
		}
		if e.broken != nil && e.broken.failure.Log != nil {
			e.Progress.Note("%s\n%s", e.broken.message, *e.broken.failure.Log)
		}
		if batch.Store != nil {
			if err := batch.Store.Describe(e.describe(ctx)); err != nil {
				return err
			}
		}
		judged, wait := e.judgeAll(ctx, jobs, batch.Seed)
		defer wait()
		defer cancel()
		for j := range judged {
			if <-j.judged; ctx.Err() != nil {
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
			close(j.finished)
		}
		return context.Cause(ctx)
	})
}

// Build compiles the reference and the batch into the cache. The record of a
// candidate that compiles has no verdict.
func Build(ctx context.Context, s *spec.Spec, o Options, batch Batch, emit func(report.Record) error) error {
	o.Private = batch.roots
	return withEngine(ctx, s, o, false, func(e *engine) error {
		jobs, stop := e.buildAhead(ctx, batch)
		defer stop()
		failed := e.build(ctx, problem.Reference, e.reference).setback.ofReference()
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
			close(j.finished)
		}
		return context.Cause(ctx)
	})
}

// Check tests the spec, and times the reference against a copy of itself.
func Check(ctx context.Context, s *spec.Spec, o Options) (record report.Record, err error) {
	err = withEngine(ctx, s, o, true, func(e *engine) error {
		defer e.closeLanes()
		if err := e.openJudging(ctx); err != nil {
			return err
		}
		if e.broken != nil {
			return e.broken.asError(fault.Usage)
		}
		j := e.control()
		defer j.discard()
		e.pool.take(ctx).evaluate(ctx, j, nil)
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
