package run

import (
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// Unread is a problem of a suite that gave no spec.
type Unread struct {
	Name  string
	Cause error
}

// deliverUnread gives each candidate of such a problem an error.
func (out Output) deliverUnread(batch Batch) error {
	var records []report.Record
	for _, path := range batch.Names {
		records = append(records, report.Record{
			Schema: report.Schema, Spec: report.Valid(batch.Unread.Name), Candidate: report.Valid(path), CheckOnly: batch.CheckOnly,
			// Every record has these, though there is no spec to take them from.
			SpecSHA256: cache.Key(batch.Unread.Name), Timing: string(problem.Sealed),
		})
	}
	return out.deliverWithout(records, func(r *report.Record) {
		r.Conclude(report.SpecRefused, fault.Describe(batch.Unread.Cause))
		r.Failure = &report.Failure{Stage: report.StageCheck}
	})
}
