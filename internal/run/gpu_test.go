package run

import (
	"context"
	"testing"

	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func TestTroubleOnAGPU(t *testing.T) {
	machine := large.WithGPUs(2)
	r := newRig(t, machine)
	for _, g := range machine.Devices {
		g.OnLeaseEnd = func() {
			if left := r.Tasks((*fake.Task).Running); len(left) > 0 {
				t.Errorf("%d contexts outlive the lease", len(left))
			}
		}
	}
	var troubles []func()
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		if len(troubles) > 0 {
			troubles[0]()
			troubles = troubles[1:]
		}
		return fake.Faster(), nil
	}
	p, err := r.service.Load(t.Context(), r.batch("a", gpuKeys).Spec, nil)
	r.must(err)
	defer p.Close()
	path := r.batch("a", gpuKeys, "fast").Names[0]
	// next evaluates a candidate, and causes trouble once in each attempt.
	next := func(reason report.Reason, uuid, phrase string, inEachAttempt ...func()) {
		t.Helper()
		troubles = inEachAttempt
		record, err := p.Submit(t.Context(), Candidate{Path: path}).Wait()
		r.must(err)
		expect(t, record, reason, phrase)
		if len(troubles) > 0 || (record.GPU == nil) != (uuid == "") || uuid != "" && (record.GPU.UUID != uuid || *record.GPU.SMClockMHz != 1500) {
			t.Errorf("%s: %d attempts are missing, on %+v", reason, len(troubles), record.GPU)
		}
	}
	cause := func(device int, kind gpu.Kind, message string) func() {
		return func() { machine.Devices[device].Cause(kind, message) }
	}
	throttle := cause(0, gpu.Disturbed, "throttled")
	next(report.Faster, "GPU-0", "", cause(0, gpu.Disturbed, "was used by process 7"), func() {})
	next(report.Disturbed, "GPU-0", "throttled", throttle, throttle, throttle)
	next(report.Crashed, "GPU-0", "XID 31", cause(0, gpu.Application, "XID 31"))
	next(report.GPUFailed, "GPU-0", "XID 79", cause(0, gpu.Failed, "XID 79"))
	next(report.Faster, "GPU-1", "", func() {})
	next(report.GPUFailed, "GPU-1", "lost", cause(1, gpu.Failed, "lost"))
	next(report.GPUFailed, "", "lost")
	contains(t, r.progress(), "was used by process 7")
}

func TestTheGPUThatOthersWantLeastIsTaken(t *testing.T) {
	machine := large.WithGPUs(3)
	r := newRig(t, machine)
	machine.Devices[0].Foreign.Store(true)
	held, err := r.leases.Acquire(t.Context(), lease.Request{Resources: []string{"GPU-1"}, Exclusive: true})
	r.must(err)
	defer held.Release()
	if record := r.evaluate(r.batch("a", gpuKeys, "fast"))[0]; record.Reason != report.Faster || record.GPU.UUID != "GPU-2" {
		t.Errorf("%s on %+v", record.Reason, record.GPU)
	}
}

func TestEveryGPUTimesAtOnce(t *testing.T) {
	r := newRig(t, fake.Machine{CPUs: 16, Memory: 64 << 30}.WithGPUs(4))
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		r.await("four timings", func() bool { return len(r.Did("time")) >= 4 })
		return fake.Faster(), nil
	}
	used := map[string]bool{}
	for _, record := range r.evaluate(r.batch("a", gpuKeys, numbered(8)...)) {
		expect(t, record, report.Faster)
		used[record.GPU.UUID] = true
	}
	if len(used) != 4 {
		t.Errorf("used %v", used)
	}
}

func TestNoMoreGPUsAreUsedThanThereIsMemoryFor(t *testing.T) {
	r := newRig(t, fake.Machine{CPUs: 16, Memory: 2200 << 20}.WithGPUs(4)) // a bench needs just over 1 GiB
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		r.await("two timings", func() bool { return len(r.Did("time")) >= 2 })
		if n := r.Verifiers(); n > 2 {
			t.Errorf("%d verifiers", n)
		}
		return fake.Faster(), nil
	}
	r.evaluate(r.batch("a", gpuKeys, numbered(12)...))
	contains(t, r.progress(), "there is memory to use only 2 of the 4 GPUs")
	if n := len(r.Did("test")); n != 2 {
		t.Errorf("the spec was tested %d times", n)
	}
}
