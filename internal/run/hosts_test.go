package run

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

// These tests have the host cause what a candidate can imitate, and the reverse.

func times(codes []string, code string) int {
	return len(slices.DeleteFunc(codes, func(other string) bool { return other != code }))
}

func TestABuildIsRejectedOnlyWhileTheToolchainWorks(t *testing.T) {
	r := newRig(t, small)
	var vanished atomic.Bool
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		switch {
		case vanished.Load(), b.Code == "imitates", b.Code == "unlucky" && times(r.Did("build"), b.Code) == 1:
			return problem.Outcome{Status: 127, Log: "sh: 1: cc: not found"}, nil
		case b.Code == "typo":
			return problem.Outcome{Status: 1, Log: "kernel.c:1: error: oops"}, nil
		}
		return problem.Outcome{}, nil
	}
	b := r.batch("a", cKeys, "typo", "imitates", "unlucky", "honest")
	p, err := r.service.Load(t.Context(), b.Spec, nil)
	r.must(err)
	defer p.Close()
	next := func(i int, reason report.Reason, phrases ...string) report.Record {
		t.Helper()
		record, err := p.Submit(t.Context(), Candidate{Path: b.Names[i]}).Wait()
		r.must(err)
		expect(t, record, reason, phrases...)
		return record
	}
	next(0, report.BuildFailed, "oops")
	if builds := r.Did("build"); len(builds) != 2 {
		t.Errorf("a plain error cost the builds %v", builds)
	}
	next(1, report.BuildFailed)
	next(2, report.Faster)
	vanished.Store(true)
	if record := next(3, report.SandboxFailed, "no longer builds the reference"); record.Compiled != nil || record.Correct != nil {
		t.Errorf("%+v", record)
	}
	vanished.Store(false)
	next(3, report.Faster)
}

func TestABuildThatTheHostHadNoRoomForIsRepeatedAlone(t *testing.T) {
	r := newRig(t, large)
	var running atomic.Int64
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if strings.HasPrefix(b.Code, "reference") {
			return problem.Outcome{}, nil
		}
		defer running.Add(-1)
		crowded := running.Add(1) > 1
		r.await("a crowd", func() bool { return len(r.Did("build")) > 2 })
		time.Sleep(5 * time.Millisecond)
		if crowded {
			return problem.Outcome{}, errors.New("the host ran out of memory")
		}
		return problem.Outcome{}, nil
	}
	for _, record := range r.evaluate(r.batch("a", cKeys, numbered(6)...)) {
		expect(t, record, report.Faster)
	}
	contains(t, r.progress(), "retrying the build")
}

func TestADeathThatMayHaveComeFromOutsideMustRecur(t *testing.T) {
	r := newRig(t, small)
	var killsAll atomic.Bool
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		code := e.Candidate.Code()
		if killsAll.Load() || code == "imitates" || code == "unlucky" && times(r.Did("time"), code) == 1 {
			return nil, crash(e.Candidate, problem.Candidate, problem.Outcome{Status: 137})
		}
		return fake.Faster(), nil
	}
	records := r.evaluate(r.batch("a", cKeys, "imitates", "unlucky"))
	equal(t, "timed", r.Did("time"), "imitates", "imitates", "reference a", "unlucky", "unlucky")
	expect(t, records[0], report.Crashed, "SIGKILL")
	expect(t, records[1], report.Faster)
	killsAll.Store(true)
	expect(t, r.evaluate(r.batch("b", cKeys, "honest"))[0], report.SandboxFailed, "a copy of the reference now fails too")
}

func TestAReferenceThatWearsOutBesideAFastCandidateIsNotItsFault(t *testing.T) {
	r := newRig(t, small)
	calls := map[*fake.Task]int{}
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		calls[e.Reference]++
		if e.Candidate.Code() == "fast" { // it has twice as many calls checked, in the same time or more
			calls[e.Reference]++
			time.Sleep(100 * time.Millisecond)
		}
		if calls[e.Reference] >= 2 {
			return nil, crash(e.Reference, problem.Reference, problem.Outcome{Status: 134})
		}
		return fake.Faster(), nil
	}
	expect(t, r.evaluate(r.batch("a", auditedKeys, "fast"))[0], report.ReferenceFailed)
}

func TestAnEnclosingQuotaLengthensTimeoutsAndWarns(t *testing.T) {
	for quota, want := range map[float64]time.Duration{0: 20 * time.Second, 2: 20 * time.Second, 0.5: 80 * time.Second} {
		machine := large
		machine.Quota = quota
		r := newSerialRig(t, machine)
		r.OnAttach = func(setup verifier.Setup) error {
			if setup.WindowTimeout != want {
				t.Errorf("a quota of %g gives a timeout of %s", quota, setup.WindowTimeout)
			}
			return nil
		}
		warnings := strings.Join(r.evaluate(r.batch("a", cKeys, "fast"))[0].Warnings, "\n")
		if strings.Contains(warnings, "a quota of") != (quota == 0.5) {
			t.Errorf("a quota of %g gives the warnings %q", quota, warnings)
		}
		if jobs, want := r.service.pool.BuildsAtOnce(6), map[float64]int{0: 6, 2: 2, 0.5: 1}[quota]; jobs != want {
			t.Errorf("a quota of %g gives %d jobs", quota, jobs)
		}
	}
}
