package run

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

// These tests follow a fault from the sandbox to the record. Package blame has a table of each rule.

var errLost = errors.New("the verifier stopped answering: EOF")

func crash(task *fake.Task, side problem.Side, o problem.Outcome) error {
	task.End(o)
	return fake.Finding(side, report.Crashed, "")
}

func TestAReferenceThatDoesNotBuildRejectsNoBuild(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	records := r.evaluate(r.batch("broken", cKeys, "fast", "broken", " "))
	for _, record := range records[:2] {
		expect(t, record, report.ReferenceFailed, "the reference failed: ", "oops")
		if record.Correct != nil {
			t.Errorf("%+v", record)
		}
	}
	expect(t, records[2], report.BadSource)
	contains(t, r.progress(), "the reference failed: ")
}

func TestAReferenceThatFailsItsTestIsAnErrorOfEachCandidateThatBuilds(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	r.OnSelfTest = func(_ context.Context, reference *fake.Task) error {
		return crash(reference, problem.Reference, problem.Outcome{Status: 134})
	}
	b := r.batch("a", cKeys, "fast", "broken")
	records := r.evaluate(b)
	expect(t, records[0], report.ReferenceFailed, "SIGABRT")
	expect(t, records[1], report.BuildFailed)
	if records[0].Correct != nil || len(r.Did("test")) != 1 || len(r.Did("time")) > 0 {
		t.Errorf("%+v, after the tests %v", records[0], r.Did("test"))
	}
	if _, err := r.service.Check(t.Context(), b.Spec); !fault.IsUsage(err) {
		t.Error(err)
	}
}

func TestAReferenceThatWearsOutIsReplaced(t *testing.T) {
	r := newRig(t, small)
	calls := map[*fake.Task]int{}
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		calls[e.Reference]++
		if calls[e.Reference] == 2 || e.Candidate.Code() == "finds its bug" {
			return nil, crash(e.Reference, problem.Reference, problem.Outcome{Status: 137, Exceeded: problem.LimitMemory})
		}
		return fake.Faster(), nil
	}
	records := r.evaluate(r.batch("a", cKeys, "first", "second", "finds its bug", "last"))
	equal(t, "timed", r.Did("time"), "first", "second", "second", "finds its bug", "finds its bug", "last")
	expect(t, records[1], report.Faster)
	expect(t, records[2], report.ReferenceFailed, "the reference failed: killed for using more than")
	expect(t, records[3], report.Faster)
}

func TestMachineryThatDiesIsRetriedOnce(t *testing.T) {
	victims := map[report.Reason]func(fake.Evaluation) error{
		report.VerifierFailed: func(fake.Evaluation) error { return errLost },
		report.SandboxFailed: func(e fake.Evaluation) error {
			return crash(e.Candidate, problem.Candidate, problem.Outcome{Err: errors.New("containerd lost the task")})
		},
	}
	for reason, die := range victims {
		t.Run(string(reason), func(t *testing.T) {
			r := newRig(t, small)
			r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
				if len(r.Did("time")) <= 3 { // twice in the first candidate, once in the second
					return nil, die(e)
				}
				return fake.Faster(), nil
			}
			records := r.evaluate(r.batch("a", cKeys, "first", "second", "third"))
			equal(t, "timed", r.Did("time"), "first", "first", "second", "second", "third")
			expect(t, records[0], reason)
			expect(t, records[1], report.Faster)
			expect(t, records[2], report.Faster)
			if retries := strings.Count(r.progress(), "retrying"); records[0].Correct != nil || retries != 2 || r.recovered.Load() != 3 {
				t.Errorf("%d retries and %d recoveries: %+v", retries, r.recovered.Load(), records[0])
			}
		})
	}
}

func TestABuildThatTheHostFailsIsRetriedOnce(t *testing.T) {
	r := newRig(t, small, func(o *Options) { o.Jobs = 1 })
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		tries := len(slices.DeleteFunc(r.Did("build"), func(code string) bool { return code != b.Code }))
		if b.Code == "always" || b.Code == "once" && tries == 1 {
			return problem.Outcome{}, errors.New("containerd is gone")
		}
		return problem.Outcome{}, nil
	}
	records := r.evaluate(r.batch("a", cKeys, "always", "once"))
	expect(t, records[0], report.SandboxFailed, "containerd is gone")
	expect(t, records[1], report.Faster)
	if failed := records[0]; failed.Compiled != nil || failed.Correct != nil || failed.Failure.Stage != report.StageBuild || len(r.Did("build")) != 5 {
		t.Errorf("%+v, after %v", failed, r.Did("build"))
	}
}

func TestAHostThatCannotTestTheSpecStopsTheRun(t *testing.T) {
	r := newRig(t, small)
	r.OnSelfTest = func(context.Context, *fake.Task) error { return errLost }
	err := r.service.Evaluate(t.Context(), r.batch("a", cKeys, "fast"), Output{})
	if err == nil || fault.IsUsage(err) || !strings.Contains(fault.Hint(err), "doctor") || len(r.Did("test")) != 2 {
		t.Errorf("%v, after %v", err, r.Did("test"))
	}
}

func TestWhatOnlyTheHostSeesOverrulesAKeep(t *testing.T) {
	r := newRig(t, small)
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		switch e.Candidate.Code() {
		case "forks":
			e.Candidate.End(problem.Outcome{Exceeded: problem.LimitPids})
		case "truncates":
			return fake.Faster(), e.Arena.Truncate(0)
		case "loses its limits":
			e.Candidate.VerifyErr = errors.New("the memory limit is gone")
		}
		return fake.Faster(), nil
	}
	records := r.evaluate(r.batch("a", cKeys, "forks", "truncates", "honest", "loses its limits"))
	expect(t, records[0], report.LimitExceeded, "limits.run.pids")
	expect(t, records[1], report.Tampered, "the file of its arena")
	expect(t, records[2], report.Faster)
	expect(t, records[3], report.SandboxFailed, "the memory limit is gone")
}

func TestASandboxThatDiesWhileItStandsByIsReplaced(t *testing.T) {
	r := newRig(t, small)
	r.OnEvaluate = func(context.Context, fake.Evaluation) (*verifier.Result, error) {
		for _, waiting := range r.Tasks(func(task *fake.Task) bool { return !task.Running() }) {
			waiting.End(problem.Outcome{Status: 137})
		}
		return fake.Faster(), nil
	}
	for _, record := range r.evaluate(r.batch("a", cKeys, numbered(3)...)) {
		expect(t, record, report.Faster)
	}
	if strings.Contains(r.progress(), "retrying") {
		t.Error(r.progress())
	}
}

const auditedKeys = cKeys + "timing: audited\n"

func TestACandidateThatSlowsTheReferenceTwiceHasTampered(t *testing.T) {
	r := newRig(t, small)
	r.OnRecheck = func() verifier.Slowdown {
		timed := r.Did("time")
		last, firstTry := timed[len(timed)-1], slices.Index(timed, timed[len(timed)-1]) == len(timed)-1
		if last == "hog" || last == "unlucky" && firstTry {
			return verifier.Slowdown{WithCandidate: 3, Lasting: 1}
		}
		return verifier.Slowdown{WithCandidate: 1, Lasting: 1}
	}
	records := r.evaluate(r.batch("a", auditedKeys, "hog", "unlucky"))
	equal(t, "timed", r.Did("time"), "hog", "hog", "unlucky", "unlucky")
	expect(t, records[0], report.Tampered, "3.00 times slower while the candidate lived")
	expect(t, records[1], report.Faster)
}

func TestACandidateIsBlamedForTheReferenceOnlyIfThatCopesWithoutIt(t *testing.T) {
	for _, c := range []struct {
		name, keys string
		failsAlone bool
		want       report.Reason
		timed      []string
	}{
		{"guilty", auditedKeys, false, report.Tampered, []string{"x", "x", "reference a"}},
		{"innocent", auditedKeys, true, report.ReferenceFailed, []string{"x", "x", "reference a"}},
		{"sealed", cKeys, false, report.ReferenceFailed, []string{"x"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, small)
			var lastSeed problem.Seed
			r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
				if e.Candidate.Code() == "x" {
					lastSeed = e.Seed
				} else if e.Seed != lastSeed {
					t.Error("the replay has other inputs")
				}
				if e.Candidate.Code() == "x" || c.failsAlone {
					return nil, crash(e.Reference, problem.Reference, problem.Outcome{Status: 134})
				}
				return fake.Faster(), nil
			}
			expect(t, r.evaluate(r.batch("a", c.keys, "x"))[0], c.want, "the reference failed")
			timed := r.Did("time")
			if c.want == report.Tampered { // the replay is repeated
				timed = append(timed[:2], slices.Compact(timed[2:])...)
			}
			equal(t, "timed", timed, c.timed...)
		})
	}
}
