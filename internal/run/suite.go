package run

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/store"
)

// EvaluateSuite is Evaluate for many specs that share a store. It works on several at
// once, and the records still come in order. A spec that cannot be judged does not stop
// the suite: each of its candidates gets an error. One whose candidates all have verdicts
// costs nothing. Each batch must have its Names, and no spec may have a build.include.
func (s *Service) EvaluateSuite(ctx context.Context, suite iter.Seq2[Batch, error], out Output) error {
	return inOrder(ctx, func(ctx context.Context, add func(step)) {
		finished, open := make(chan struct{}), 0
		awaitOne := func() {
			<-finished
			open--
		}
		for batch, err := range suite {
			var p *Problem
			if err == nil {
				p, err = s.startInSuite(ctx, batch, out, add)
			}
			if err != nil {
				add(func() error { return err })
				break
			}
			if p == nil {
				continue
			}
			open++
			go func() {
				p.finish()
				finished <- struct{}{}
			}()
			// A problem for each lane, and one more in preparation. Each may hold a verifier and a reference.
			for open > p.target.Lanes() {
				awaitOne()
			}
		}
		for open > 0 {
			awaitOne()
		}
	})
}

// startInSuite adds a batch's steps. It returns no problem if all its candidates have verdicts.
func (s *Service) startInSuite(ctx context.Context, batch Batch, out Output, add func(step)) (*Problem, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	records, err := storedOrBlank(batch, out.Store)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(records, func(r report.Record) bool { return r.Verdict == "" }) {
		add(func() error { return out.deliverWithout(records, nil) })
		return nil, nil
	}
	p, err := s.Load(ctx, batch.Spec, batch.Roots)
	if err != nil {
		return nil, err
	}
	add(func() error {
		err := p.announce(ctx, out)
		if refused, ok := errors.AsType[*refusal](err); ok {
			return out.deliverWithout(records, func(r *report.Record) {
				r.Conclude(refused.reason, fault.Describe(refused))
				r.Shrunk = p.shrunk
				r.Runtime, r.Failure = p.terms.Policy.Runtime, &report.Failure{Stage: report.StageCheck}
			})
		}
		return err
	})
	p.submitAll(ctx, batch, out, add)
	return p, nil
}

// storedOrBlank returns each candidate's stored keep or reject, or else a record with no verdict.
func storedOrBlank(batch Batch, stored *store.Store) (records []report.Record, err error) {
	lang := language.Of(batch.Spec)
	reference, err := lang.ReadReference(batch.Spec)
	if err != nil {
		return nil, err
	}
	hash := specHash(batch.Spec, reference, files.Set{}.Hash())
	for _, path := range batch.Names {
		source, _ := lang.Layout(batch.Spec).Read(path) // its evaluation reports a bad one
		r := newRecord(batch.Spec, hash, "", source)
		if earlier, ok := stored.Finished(r); ok {
			r = earlier
		}
		records = append(records, r)
	}
	return records, nil
}

// deliverWithout writes records without an evaluation. Those with no verdict get theirs from conclude, and are stored.
func (out Output) deliverWithout(records []report.Record, conclude func(*report.Record)) error {
	for _, r := range records {
		if r.Verdict == "" {
			conclude(&r)
			if err := out.Store.Append(r); err != nil {
				return err
			}
		}
		if err := out.Emit(r); err != nil {
			return err
		}
	}
	return nil
}
