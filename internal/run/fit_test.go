package run

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

const forgeable = "timing is audited, not sealed, so a candidate that knows kbench can forge its speedup"

var cannotMap = &verifier.Fault{Reason: report.VerifierFailed, CannotSeal: true, Message: "mapping a worker's memory failed: not supported"}

func failSealing(setup verifier.Setup) error {
	if setup.Problem.Level == problem.Sealed {
		return cannotMap
	}
	return nil
}

func (r *rig) refusalOf(keys string) string {
	r.t.Helper()
	err := r.service.Evaluate(r.t.Context(), r.batch("a", keys, "fast"), Output{Emit: collect(new([]report.Record))})
	if err == nil {
		r.t.Fatal("it was not refused")
	}
	return err.Error()
}

func TestAGPUIsSealedUnlessTheSpecNeedsTheHost(t *testing.T) {
	r := newRig(t, large.WithGPUs(1))
	for keys, warnings := range map[string][]string{
		"":                  nil,
		"timing: sealed\n":  nil,
		"timing: audited\n": {forgeable},
		"prepare: sort\n":   {forgeable + "; the GPU could not be sealed: `prepare` needs the data on the host"},
	} {
		record := r.evaluate(r.batch("a", gpuKeys+keys, "fast"))[0]
		equal(t, keys, record.Warnings, warnings...)
		equal(t, keys, []bool{record.Timing == "sealed"}, warnings == nil)
	}
}

func TestAFailedProofFallsBackAndSaysSo(t *testing.T) {
	r := newRig(t, large.WithGPUs(1))
	r.OnAttach = failSealing
	for _, record := range r.evaluate(r.batch("a", gpuKeys, "one", "two")) {
		expect(t, record, report.Faster)
		equal(t, "level and warnings", append(record.Warnings, record.Timing), forgeable+"; the GPU could not be sealed: "+cannotMap.Message, "audited")
	}
	contains(t, r.refusalOf(gpuKeys+"timing: sealed\n"), "Fake cannot be sealed, as the spec asks: "+cannotMap.Message)

	_, err := r.service.ProveSeal(t.Context(), r.batch("a", gpuKeys).Spec)
	contains(t, err.Error(), cannotMap.Message)
}

func TestNoCandidateCanBringAboutAFallback(t *testing.T) {
	r := newRig(t, large.WithGPUs(1))
	var spoiled bool
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		spoiled = true
		return fake.Faster(), nil
	}
	r.OnAttach = func(setup verifier.Setup) error {
		if spoiled {
			return failSealing(setup)
		}
		return nil
	}
	var outcomes []string
	for _, record := range r.evaluate(r.batch("a", gpuKeys, "one", "two")) {
		outcomes = append(outcomes, string(record.Reason)+" when "+record.Timing)
	}
	slices.Sort(outcomes) // either may be built, and so timed, first
	equal(t, "outcomes", outcomes, "faster when sealed", "verifier_failed when sealed")
}

func TestAProblemTooLargeForTheGPU(t *testing.T) {
	r := newRig(t, large.WithGPUs(1))
	sized := func(n string) string {
		return strings.NewReplacer("out: float32", "inout: float32", "n: 4", "n: "+n).Replace(gpuKeys)
	}
	// Sealing takes a third copy of the inputs.
	record := r.evaluate(r.batch("a", sized("5 * 2**28"), "fast"))[0]
	equal(t, "level", []string{record.Timing}, "audited")
	contains(t, record.Warnings[0], "could not be sealed: the largest case needs 17GiB of GPU memory", "Fake has 16GiB")
	contains(t, r.refusalOf(sized("5 * 2**28")+"timing: sealed\n"), "needs 17GiB of GPU memory")
	contains(t, r.refusalOf(sized("2**31")), "needs 18GiB of GPU memory", "Fake has 16GiB")
}

func TestAReferenceThatLeavesNoRoomForACandidate(t *testing.T) {
	machine := large.WithGPUs(1)
	r := newRig(t, machine)
	var temporaries int64
	var arenas []int
	r.OnAttach = func(setup verifier.Setup) error {
		machine.Devices[0].InUse.Store(int64(setup.Sizes.DeviceArena+setup.Sizes.Inputs) + temporaries)
		arenas = append(arenas, setup.Sizes.DeviceArena>>30)
		return nil
	}
	keys := strings.Replace(gpuKeys, "n: 4", "n: 2**24", 1)

	temporaries = 4 << 30
	record := r.evaluate(r.batch("a", keys, "fast"))[0]
	expect(t, record, report.Faster)
	equal(t, "level", []string{record.Timing}, "sealed")
	equal(t, "GiB in an arena", arenas, 5, 2, 2)

	temporaries = 9 << 30
	contains(t, r.refusalOf(keys), "needs 18.5GiB of GPU memory with the reference and a candidate side by side")
	equal(t, "candidates timed", r.Did("time"), "fast")
}

func TestNoVerifiersContextOutlivesALease(t *testing.T) {
	for lingers, tests := range map[bool]int{false: 1, true: 3} {
		machine := large.WithGPUs(1)
		r := newSerialRig(t, machine)
		r.ContextsLinger, machine.Devices[0].Contexts = lingers, &r.Contexts
		for _, record := range r.evaluate(r.batch("a", gpuKeys, "one", "two")) {
			expect(t, record, report.Faster) // or the GPU would not have been idle
		}
		equal(t, "tests of the spec", []int{len(r.Did("test"))}, tests)
	}
}
