package run

import (
	"context"
	"errors"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/store"
)

// EvaluateInSuite is Evaluate for one spec among many that share a store. A spec
// that cannot be judged does not stop the suite: each of its candidates gets an
// error. One whose candidates all have verdicts costs nothing. It must have no build.include.
func EvaluateInSuite(ctx context.Context, s *spec.Spec, o Options, paths []string, stored *store.Store, emit func(report.Record) error) error {
	reference, err := language.Of(s).ReadReference(s)
	if err != nil {
		return err
	}
	var records []report.Record
	for _, path := range paths {
		r := newRecord(s, specHash(s, reference, files.Set{}.Hash()), path)
		if source, _ := language.Of(s).Layout(s).Read(path); source.SHA256 != "" { // Evaluate reports a bad one
			r.SourceSHA256 = &source.SHA256
		}
		if earlier, ok := stored.Finished(r); ok {
			r = earlier
		}
		records = append(records, r)
	}
	var refused *refusal
	if slices.ContainsFunc(records, func(r report.Record) bool { return r.Verdict == "" }) {
		err := Evaluate(ctx, s, o, Batch{Paths: slices.Values(paths), Names: paths, Store: stored, roots: paths}, emit)
		if !errors.As(err, &refused) {
			return err
		}
	}
	for _, r := range records {
		if r.Verdict == "" {
			r.Conclude(refused.reason, fault.Describe(refused))
			r.Failure = &report.Failure{Stage: report.StageCheck}
			if err := stored.Append(r); err != nil {
				return err
			}
		}
		if err := emit(r); err != nil {
			return err
		}
	}
	return nil
}
