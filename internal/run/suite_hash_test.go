package run

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

func TestASuiteKnowsTheHashOfASpecWithHeaders(t *testing.T) {
	r := newRig(t, small)
	header := filepath.Join(t.TempDir(), "tile.h")
	batch, out := r.batch("a", torchKeys+"build: {include: ["+filepath.Dir(header)+"]}", "fast"), t.TempDir()
	for _, step := range []struct {
		header string
		timed  int
	}{{"first", 1}, {"first", 1}, {"second", 2}} {
		r.must(os.WriteFile(header, []byte(step.header), 0o644))
		stored, read := r.store(out)
		var records []report.Record
		r.must(r.service.EvaluateSuite(t.Context(), suiteOf(batch), Output{Store: stored, Emit: collect(&records)}))
		read()
		hash, err := SpecHash(batch.Spec)
		r.must(err)
		if records[0].SpecSHA256 != hash || len(r.Did("time")) != step.timed {
			t.Errorf("%+v: the record has %s, not %s, after timing %v", step, records[0].SpecSHA256, hash, r.Did("time"))
		}
	}
}
