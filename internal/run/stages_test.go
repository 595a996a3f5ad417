package run

import (
	"context"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func took(stages ...*int64) (sum time.Duration) {
	for _, stage := range stages {
		if stage != nil {
			sum += time.Duration(*stage)
		}
	}
	return sum
}

func TestTheStagesAddUpToTheWallTime(t *testing.T) {
	const step = 20 * time.Millisecond
	r := newRig(t, small)
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		time.Sleep(step)
		if b.Code == "broken" {
			return problem.Outcome{Status: 1, Log: "error: oops"}, nil
		}
		return problem.Outcome{}, nil
	}
	r.OnCreate = func(task *fake.Task) error {
		if task.Spec.Role == policy.Candidate {
			time.Sleep(step)
		}
		return nil
	}
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		time.Sleep(step)
		if e.Candidate.Code() == "retried" && len(r.Did("time")) == 3 {
			e.Candidate.End(problem.Outcome{Err: context.DeadlineExceeded})
		}
		return fake.Faster(), nil
	}
	b := r.batch("a", cKeys, "first", "queued", "retried", "broken", " ")
	p, err := r.service.Load(t.Context(), b.Spec, nil)
	r.must(err)
	defer p.Close()

	// Each was submitted between the two times, and has its record before Wait returns.
	judge := func(paths ...string) (stages []report.Stages) {
		before := time.Now()
		var evaluations []*Evaluation
		for _, path := range paths {
			evaluations = append(evaluations, p.Submit(t.Context(), Candidate{Path: path}))
		}
		for _, e := range evaluations {
			record, err := e.Wait()
			r.must(err)
			s := record.Stages
			if sum, wall := took(s.Start, s.Build, s.Wait, s.Evaluate), time.Since(before); s.Start == nil || sum > wall {
				t.Errorf("the stages of %s take %s of %s", record.Candidate, sum, wall)
			}
			stages = append(stages, s)
		}
		return stages
	}
	r.must(p.Wait())
	pair := judge(b.Names[:2]...)
	for _, s := range pair {
		if took(s.Build) < step || took(s.Start) < step || took(s.Evaluate) < step {
			t.Errorf("build %s, start %s, evaluate %s", took(s.Build), took(s.Start), took(s.Evaluate))
		}
	}
	if waited := took(pair[0].Wait, pair[1].Wait); waited < step {
		t.Errorf("one was timed after the other, and they waited %s", waited)
	}
	if s := judge(b.Names[2])[0]; took(s.Evaluate) < 2*step || took(s.Start) < 2*step {
		t.Errorf("two tries took %s to start, and %s to evaluate", took(s.Start), took(s.Evaluate))
	}
	judge(b.Names[3:]...)
}

func TestStartIsWhatTheOtherStagesLeave(t *testing.T) {
	timed := report.Stages{Build: new(int64(10)), Wait: new(int64(2)), Evaluate: new(int64(30))}
	closeStages(&timed, 100, 5)
	equal(t, "a timed candidate", []int64{*timed.Build, *timed.Start, *timed.Wait, *timed.Evaluate}, 10, 53, 7, 30)

	unbuilt := report.Stages{Build: new(int64(10))}
	closeStages(&unbuilt, 100, 5)
	if *unbuilt.Start != 90 || unbuilt.Wait != nil {
		t.Errorf("%+v", unbuilt)
	}
}
