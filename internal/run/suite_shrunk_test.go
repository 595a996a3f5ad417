package run

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func TestEveryRecordOfAShrunkProblemHasItsSizes(t *testing.T) {
	r := newRig(t, small)
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if name, isReference := strings.CutPrefix(b.Code, "reference "); isReference {
			b.Output[language.Shared+shrunkFile] = files.File{Data: fmt.Appendf(nil, `[{"n": %s}]`, name)}
		}
		return problem.Outcome{}, nil
	}
	r.OnSelfTest = func(_ context.Context, reference *fake.Task) error {
		if reference.Code() == "reference 16" {
			return &verifier.Fault{Reason: report.SpecRefused, Message: "zeros would pass"}
		}
		return nil
	}
	stored, read := r.store(t.TempDir())
	suite := suiteOf(r.batch("8", torchKeys, "fast"), r.batch("16", torchKeys, "fast"))
	r.must(r.service.EvaluateSuite(t.Context(), suite, Output{Store: stored, Emit: collect(new([]report.Record))}))
	var got []string
	for _, record := range read() {
		got = append(got, fmt.Sprintf("%s %s", record.Reason, record.Shrunk))
	}
	equal(t, "stored", got, "faster [map[n:8]]", "spec_refused [map[n:16]]")
}
