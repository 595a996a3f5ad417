package run

import (
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

func TestAProblemThatGaveNoSpecStopsNoSuite(t *testing.T) {
	r := newRig(t, small)
	_, remote := newStandIn(r)
	unread := Batch{Unread: &Unread{Name: "ranks", Cause: fault.Usage("use one", "it needs 8 GPUs")}, Names: []string{"a.py", "b.py"}}
	fine := r.batch("a", cKeys, "x")
	stored, read := r.store(t.TempDir())
	var local, sent []report.Record
	r.must(r.service.EvaluateSuite(t.Context(), suiteOf(unread, fine), Output{Store: stored, Emit: collect(&local)}))
	r.must(remote.EvaluateSuite(t.Context(), suiteOf(unread, fine), Output{Emit: collect(&sent)}))
	for _, records := range [][]report.Record{local, read(), sent} {
		equal(t, "the records", candidatesOf(records), "a.py", "b.py", fine.Names[0])
		expect(t, records[1], report.SpecRefused, "it needs 8 GPUs")
		expect(t, records[2], report.Faster)
	}
}

func TestASuiteThatIsOnlyCheckedResumesNoTimedVerdict(t *testing.T) {
	r := newRig(t, small)
	batch, out := r.batch("a", cKeys, "x"), t.TempDir()
	for _, checkOnly := range []bool{false, true} {
		batch.CheckOnly = checkOnly
		stored, read := r.store(out)
		var records []report.Record
		r.must(r.service.EvaluateSuite(t.Context(), suiteOf(batch), Output{Store: stored, Emit: collect(&records)}))
		if read(); records[0].CheckOnly != batch.CheckOnly {
			t.Errorf("%+v", records[0])
		}
	}
}
