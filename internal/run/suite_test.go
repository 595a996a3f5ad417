package run

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func suiteOf(batches ...Batch) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for _, b := range batches {
			if !yield(b, nil) {
				return
			}
		}
	}
}

func (r *rig) load(name, keys string) *Problem {
	p, err := r.service.Load(r.t.Context(), r.batch(name, keys).Spec, nil)
	r.must(err)
	r.t.Cleanup(p.Close)
	return p
}

func (r *rig) submit(p *Problem, code string) *Evaluation {
	return p.Submit(r.t.Context(), Candidate{Path: r.batch("other", cKeys, code).Names[0]})
}

func TestSpecsShareALaneAndKeepTheirOwnBenches(t *testing.T) {
	r := newRig(t, large)
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if name, _, _ := strings.Cut(e.Candidate.Code(), " "); e.Reference.Code() != "reference "+name {
			t.Errorf("%s met %s", e.Candidate.Code(), e.Reference.Code())
		}
		return fake.Faster(), nil
	}
	// The third needs more CPUs, so its lane overlaps the others'.
	problems := map[string]*Problem{"a": r.load("a", cKeys), "b": r.load("b", torchKeys), "c": r.load("c", cKeys+"limits: {run: {cpus: 3}}")}
	var callers sync.WaitGroup
	for name, p := range problems {
		for i := range 5 {
			path := r.batch("other", cKeys, fmt.Sprint(name, " ", i)).Names[0]
			callers.Go(func() {
				record, err := p.Submit(t.Context(), Candidate{Path: path}).Wait()
				if err != nil || record.Reason != report.Faster || record.Spec != name {
					t.Errorf("%v: %+v", err, record)
				}
			})
		}
	}
	callers.Wait()
	equal(t, "tested", slices.Sorted(slices.Values(r.Did("test"))), "reference a", "reference b", "reference c")
	if n := r.leases.UntimedCPUs(); n != 4 {
		t.Errorf("builds have %d CPUs", n)
	}
}

func TestOneSpecsSlowReferenceHoldsUpNoOther(t *testing.T) {
	r := newRig(t, large)
	const others = 2 * maxStandbys
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if b.Code == "reference slow" {
			r.await("the other spec's candidate", func() bool { return len(r.Did("time")) > 0 })
		}
		return problem.Outcome{}, nil
	}
	slow, quick := r.load("slow", cKeys), r.load("quick", cKeys)
	var all []*Evaluation
	for _, code := range numbered(others) {
		all = append(all, r.submit(slow, code))
	}
	for _, e := range append(all, r.submit(quick, "overtakes")) {
		record, err := e.Wait()
		r.must(err)
		expect(t, record, report.Faster)
	}
	equal(t, "first", r.Did("time")[:1], "overtakes")
}

func TestCancellingOneCandidateSparesTheOthers(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	p := r.load("a", cKeys)
	ctx, cancel := context.WithCancel(t.Context())
	hanging := p.Submit(ctx, Candidate{Path: r.batch("other", cKeys, "hangs").Names[0]})
	r.await("the hang", func() bool { return len(r.Did("time")) > 0 })
	cancel()
	if _, err := hanging.Wait(); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	record, err := r.submit(p, "fast").Wait()
	r.must(err)
	expect(t, record, report.Faster)
}

func TestAnIdleBenchMakesRoomForAnotherSpec(t *testing.T) {
	r := newRig(t, fake.Machine{CPUs: 8, Memory: 500 << 20}) // a bench needs about 400 MiB
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		if n := r.Verifiers(); n != 1 {
			t.Errorf("%d verifiers", n)
		}
		return fake.Faster(), nil
	}
	a, b := r.load("a", cKeys), r.load("b", cKeys)
	for _, p := range []*Problem{a, b, a} {
		record, err := r.submit(p, "fast").Wait()
		r.must(err)
		expect(t, record, report.Faster)
	}
	contains(t, r.load("huge", cKeys+"window_data: 1GiB").Wait().Error(), "needs 3.3GiB", "500MiB of memory is available")
}

func TestASuiteGoesOnPastASpecThatIsRefused(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	r.OnSelfTest = func(_ context.Context, reference *fake.Task) error {
		if reference.Code() == "reference trivial" {
			return &verifier.Fault{Reason: report.SpecRefused, Message: "zeros would pass", Hint: "vary the inputs"}
		}
		return nil
	}
	first, trivial := r.batch("first", torchKeys, "fast", "broken"), r.batch("trivial", torchKeys, "fast", "broken")
	huge, last := r.batch("huge", torchKeys+"window_data: 16GiB", "fast"), r.batch("last", torchKeys, "wrong")
	out, names := t.TempDir(), slices.Concat(first.Names, trivial.Names, huge.Names, last.Names)
	evaluate := func() (records []report.Record) {
		stored, read := r.store(out)
		r.must(r.service.EvaluateSuite(t.Context(), suiteOf(first, trivial, huge, last), Output{Store: stored, Emit: collect(&records)}))
		equal(t, "printed", candidatesOf(records), names...)
		equal(t, "stored", slices.Sorted(slices.Values(candidatesOf(read()))), slices.Sorted(slices.Values(names))...)
		return records
	}
	for _, tests := range []int{3, 4} { // the second time, only the specs with errors are started
		records := evaluate()
		expect(t, records[0], report.Faster)
		expect(t, records[1], report.BuildFailed)
		expect(t, records[2], report.SpecRefused, "zeros would pass; vary the inputs")
		expect(t, records[3], report.SpecRefused)
		expect(t, records[4], report.SandboxFailed, "use smaller cases")
		expect(t, records[5], report.WrongOutput)
		if refused := records[2]; refused.Runtime != "runc" || refused.Compiled != nil || refused.SourceSHA256 == nil || len(r.Did("test")) != tests {
			t.Errorf("%+v, after testing %v", refused, r.Did("test"))
		}
	}
}

func TestASuiteKeepsEveryGPUBusyWithAFewSpecsOpen(t *testing.T) {
	r := newRig(t, fake.Machine{CPUs: 16, Memory: 64 << 30}.WithGPUs(3))
	var batches []Batch
	var names []string
	for i := range 12 {
		batches = append(batches, r.batch(fmt.Sprint(i), gpuKeys, "fast"))
		names = append(names, batches[i].Names...)
	}
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		r.await("three specs at once", func() bool { return len(r.Did("time")) >= 3 })
		if loaded, started := r.entered.Load(), len(r.Did("time")); loaded > int64(started)+4 {
			t.Errorf("%d specs are loaded by timing %d", loaded, started)
		}
		return fake.Faster(), nil
	}
	stored, _ := r.store(t.TempDir())
	var records []report.Record
	r.must(r.service.EvaluateSuite(t.Context(), suiteOf(batches...), Output{Store: stored, Emit: collect(&records)}))
	equal(t, "printed", candidatesOf(records), names...)
}

func TestASuiteStopsAtAnErrorOnlyAfterTheRecordsBeforeIt(t *testing.T) {
	r := newRig(t, small)
	first := r.batch("first", cKeys, "fast")
	stored, _ := r.store(t.TempDir())
	var records []report.Record
	suite := suiteOf(first, r.batch("second", gpuKeys, "fast"), r.batch("third", cKeys, "fast"))
	contains(t, r.service.EvaluateSuite(t.Context(), suite, Output{Store: stored, Emit: collect(&records)}).Error(), "no GPU was found")
	equal(t, "printed", candidatesOf(records), first.Names...)
}
