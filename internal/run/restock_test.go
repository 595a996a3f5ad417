package run

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func keepWarm(o *Options) { o.KeepWarm = true }

// waiting returns the workers of a role that are alive and have been given no code.
func (r *rig) waiting(role policy.Role) []*fake.Task {
	return r.Tasks(func(task *fake.Task) bool { return task.Spec.Role == role && !task.Ended() && !task.Running() })
}

// awaitSpares returns the spare workers, once no more are being made.
func (r *rig) awaitSpares(references int) []*fake.Task {
	const candidates = 3
	r.await("the spares", func() bool {
		made := len(r.waiting(policy.Reference)) == references && len(r.waiting(policy.Candidate)) == candidates
		queue, _ := r.leases.List(r.t.Context())
		return made && len(queue) == 0
	})
	return slices.Concat(r.waiting(policy.Reference), r.waiting(policy.Candidate))
}

func TestAnyProblemTakesAWorkerThatWaitsWithNone(t *testing.T) {
	for name, machine := range map[string]fake.Machine{"in turns": small, "with CPUs to spare": large} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, machine, keepWarm)
			var last fake.Evaluation
			r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
				last = e
				return fake.Faster(), nil
			}
			r.evaluate(r.batch("a", torchKeys, "first"))
			r.await("the end of the first reference", last.Reference.Ended)
			spares := r.awaitSpares(1)
			for _, task := range spares {
				if held, _ := filepath.Glob(task.Spec.Mounts[0].Source + "/*"); len(held) != 1 || filepath.Base(held[0]) != "runner" {
					t.Errorf("a spare has %v", held)
				}
			}

			expect(t, r.evaluate(r.batch("b", torchKeys+"limits: {run: {timeout: 7s}}\n", "second"))[0], report.Faster)
			limits := last.Candidate.Spec.Limits
			if !slices.Contains(spares, last.Candidate) || !slices.Contains(spares, last.Reference) {
				t.Error("a new problem started workers of its own")
			}
			if limits.Memory <= 8<<30 || limits.Timeout.Seconds() != 7 || limits != last.Reference.Spec.Limits {
				t.Errorf("the workers have %+v and %+v", limits, last.Reference.Spec.Limits)
			}

			for _, other := range []string{"source: other.py\n", "limits: {run: {pids: 99}}\n", "limits: {run: {memory: 1GiB}}\n"} {
				r.evaluate(r.batch("c", torchKeys+other, "third"))
				if slices.Contains(spares, last.Candidate) {
					t.Errorf("a spec with %s took a worker that was made without", other)
				}
			}
			equal(t, "the builds of the runner", r.Did("runner"), "built")
			r.evaluate(r.batch("d", torchKeys+"env: {LD_PRELOAD: mine.so}\n", "fourth"))
			equal(t, "those after a spec with variables of its own", r.Did("runner"), "built", "built")
		})
	}
}

func TestASpareWaitsOnEachGPUAndServesNoOther(t *testing.T) {
	r := newRig(t, large.WithGPUs(2), keepWarm)
	const keys = torchKeys + "device: gpu\n"
	gpuOf := map[*fake.Task]string{}
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if got, want := fake.GPUOf(e.Candidate), fake.GPUOf(e.Reference); got != want || got == "" {
			t.Errorf("the candidate has the GPU %q, and the reference %q", got, want)
		}
		return fake.Faster(), nil
	}
	r.evaluate(r.batch("a", keys, "first"))
	r.await("a spare for each GPU", func() bool { return len(r.waiting(policy.Candidate)) == 2 })
	for _, task := range r.waiting(policy.Candidate) {
		gpuOf[task] = fake.GPUOf(task)
	}
	if r.Contexts.Load() != 0 || len(slices.Compact(slices.Sorted(maps.Values(gpuOf)))) != 2 {
		t.Errorf("%d contexts, and spares on %v", r.Contexts.Load(), gpuOf)
	}
	for _, record := range r.evaluate(r.batch("b", keys, numbered(4)...)) {
		expect(t, record, report.Faster)
	}
}

func TestAnImportGivesWayToACandidateAndIsThenCarriedOn(t *testing.T) {
	r := newRig(t, small, keepWarm)
	var slow atomic.Bool
	r.OnCreate = func(task *fake.Task) error {
		task.StopsShortOfGate = &slow
		return nil
	}
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		if awake := slices.DeleteFunc(r.waiting(policy.Candidate), (*fake.Task).Held); len(awake) > 0 {
			t.Errorf("%d spares ran beside a timing", len(awake))
		}
		return fake.Faster(), nil
	}
	b := r.batch("a", torchKeys, numbered(3)...)
	p, err := r.service.Load(t.Context(), b.Spec, nil)
	r.must(err)
	defer p.Close()
	r.must(p.Wait())
	r.awaitSpares(1)

	slow.Store(true)
	for _, path := range b.Names {
		record, err := p.Submit(t.Context(), Candidate{Path: path}).Wait()
		r.must(err)
		expect(t, record, report.Faster)
		r.await("an import", func() bool {
			queue, _ := r.leases.List(t.Context())
			return slices.ContainsFunc(queue, func(l lease.Request) bool { return l.Purpose == "keeping sandboxes ready" })
		})
	}
	slow.Store(false)
	expect(t, r.evaluate(r.batch("b", torchKeys, "last"))[0], report.Faster)
	if lost := r.Tasks(func(task *fake.Task) bool { return task.Ended() && !task.WasAttached() }); len(lost) > 0 {
		t.Errorf("%d workers were thrown away unused", len(lost))
	}
}

func TestOnlyAStreamThatPausesHasSparesMade(t *testing.T) {
	r := newRig(t, small)
	created := func() int { return len(r.Tasks(func(*fake.Task) bool { return true })) }
	r.evaluate(r.batch("named", torchKeys, numbered(2)...))
	piped := r.batch("piped", torchKeys, numbered(2)...)
	piped.Names = nil
	var records []report.Record
	r.must(r.service.Evaluate(t.Context(), piped, Output{Emit: collect(&records)}))
	if created() != 6 {
		t.Errorf("two references and four candidates had %d workers", created())
	}

	stream := r.batch("stream", torchKeys, "late")
	path := stream.Names[0]
	var spares []*fake.Task
	stream.Names, stream.Paths = nil, func(yield func(string) bool) {
		spares = r.awaitSpares(0)
		yield(path)
	}
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if !slices.Contains(spares, e.Candidate) {
			t.Error("the candidate did not take a spare")
		}
		return fake.Faster(), nil
	}
	r.must(r.service.Evaluate(t.Context(), stream, Output{Emit: collect(&records)}))
	expect(t, records[2], report.Faster)
}

func TestAServiceCanHaveWorkersWaitBeforeItsFirstSpec(t *testing.T) {
	r := newRig(t, small, keepWarm)
	sender := Sender{Notes: r.options.Progress}
	r.must(r.service.Anticipate(t.Context(), sender, r.batch("like", torchKeys).Spec))
	r.awaitSpares(1)
	equal(t, "built", r.Did("build"))
}
