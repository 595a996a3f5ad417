package blame

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
)

var limits = policy.Limits{Memory: 128 << 20, Pids: 16, Disk: 1 << 20, Log: 256 << 10, Timeout: 5 * time.Second}

// show writes a setback as a record would have it, and then its kind.
func show(s *Setback) string {
	if s == nil {
		return "nothing"
	}
	var r report.Record
	s.Conclude(&r)
	kind := []string{"", " [transient]", " [failed beside]", " [slowed beside]", " [too large]", " [doubtful]"}[s.Kind]
	return fmt.Sprintf("%s %s at %s: %s%s", r.Verdict, r.Reason, r.Failure.Stage, r.Message, kind)
}

func finding(side problem.Side, reason report.Reason, message string) *verifier.Fault {
	return &verifier.Fault{Side: side, Reason: reason, Message: message, Failure: report.Failure{Stage: report.StageWarmUp, Case: new("n=4")}}
}

func timeout(key string) *verifier.Fault {
	return &verifier.Fault{Side: problem.Candidate, Reason: report.Timeout, Message: "5s", Failure: report.Failure{Stage: report.StageLoad, Limit: &key}}
}

func ended(o problem.Outcome) End { return End{Outcome: o} }

func TestOf(t *testing.T) {
	gone, referenceGone := finding(problem.Candidate, report.Crashed, ""), finding(problem.Reference, report.Crashed, "")
	wrong, lost := finding(problem.Candidate, report.WrongOutput, "y is 7"), errors.New("it is lost")
	aborted := Bench{Reference: ended(problem.Outcome{Status: 134}), Served: 1}
	for want, e := range map[string]Evidence{
		"nothing": {Candidate: ended(problem.Outcome{Status: 137})},

		"reject wrong_output at warmup: y is 7, in case n=4":               {Err: wrong},
		"reject wrong_output at warmup: in case n=4, y is 7":               {Err: finding(problem.Candidate, report.WrongOutput, "in case n=4, y is 7")},
		"reject crashed at warmup: exited with status 0 in case n=4":       {Err: gone},
		"reject crashed at warmup: exited with status 1 in case n=4: Oops": {Err: gone, Candidate: End{problem.Outcome{Status: 1, Log: "Oops\nadvice"}, "Oops"}},
		"reject crashed at warmup: died of SIGSEGV (segmentation fault) in case n=4: last words": {
			Err: gone, Candidate: ended(problem.Outcome{Status: 139, Log: "first\nlast words\n"})},
		"reject crashed at warmup: exited with status 137 in case n=4: last words": {
			Err: gone, Candidate: ended(problem.Outcome{Status: 137, Log: "last words\n" + problem.OwnStatus})},
		"reject timeout at load: gave no answer within 5s while loading; raise limits.run.timeout if it needs more": {Err: timeout("limits.run.timeout")},
		"reject timeout at load: gave no answer within 5s while loading; raise limits.build.timeout if it needs more " +
			"(it covers each case's first calls, and limits.run.timeout the rest)": {Err: timeout("limits.build.timeout")},
		"reject out_of_memory at warmup: killed for using more than 128MiB of memory; raise limits.run.memory if it needs more": {
			Err: gone, Candidate: ended(problem.Outcome{Status: 137, Exceeded: problem.LimitMemory})},
		"reject limit_exceeded at timing: printed more than 256KiB; raise limits.run.log if it needs more": {
			Candidate: ended(problem.Outcome{Exceeded: problem.LimitLog})},
		"reject tampered at warmup: resized or rewrote the file of its arena": {Err: wrong, ArenaDisturbed: true},
		"reject tampered at timing: resized or rewrote the file of its arena": {Err: lost, ArenaDisturbed: true},

		"reject crashed at warmup: died of SIGKILL (killed) in case n=4 [doubtful]":     {Err: gone, Candidate: ended(problem.Outcome{Status: 137})},
		"reject crashed at warmup: died of SIGTERM (terminated) in case n=4 [doubtful]": {Err: gone, Candidate: ended(problem.Outcome{Status: 143})},
		"reject crashed at warmup: exited with status 127 in case n=4 [doubtful]":       {Err: gone, Candidate: ended(problem.Outcome{Status: 127})},
		"error reference_failed at warmup: the reference failed: died of SIGKILL (killed) in case n=4 [transient]": {
			Err: referenceGone, Bench: Bench{Reference: ended(problem.Outcome{Status: 137}), Served: 1}},
		"error reference_failed at warmup: the reference failed: printed more than 256KiB; raise limits.run.log if it needs more": {
			Err: referenceGone, Bench: Bench{Reference: ended(problem.Outcome{Exceeded: problem.LimitLog})}, CouldReachReference: true},

		"error sandbox_failed at warmup: it is lost [transient]": {Err: gone, Candidate: ended(problem.Outcome{Err: lost, Exceeded: problem.LimitMemory})},
		"error sandbox_failed at timing: it is lost [transient]": {Lapsed: lost},
		"error sandbox_failed at start: the runner did not start: exited with status 127 [transient]": {
			Err:       &verifier.Fault{Side: problem.Candidate, Reason: report.Crashed, Failure: report.Failure{Stage: report.StageStart}},
			Candidate: ended(problem.Outcome{Status: 127})},

		"error reference_failed at warmup: the reference failed: died of SIGABRT (aborted) in case n=4": {Err: referenceGone, Bench: aborted},
		"error reference_failed at warmup: the reference failed: died of SIGABRT (aborted) in case n=4 [failed beside]": {
			Err: referenceGone, Bench: aborted, CouldReachReference: true},
		"error reference_failed at warmup: the reference failed: exited with status 0 in case n=4 [transient]": {Err: referenceGone, Bench: Bench{Served: 2}},

		"error verifier_failed at timing: it is lost [transient]":             {Err: lost, CouldReachReference: true},
		"error verifier_failed at timing: it is lost: it is lost [transient]": {Err: lost, Bench: Bench{Verifier: problem.Outcome{Err: lost}}},
		"error verifier_failed at warmup: a bug [transient]":                  {Err: finding(problem.Candidate, report.VerifierFailed, "a bug")},
		"error verifier_failed at timing: the spec's verifier printed junk":   {Err: &CheckerFailed{Cause: "printed junk"}},
		"error spec_refused at warmup: zeros pass":                            {Err: finding(problem.Reference, report.SpecRefused, "zeros pass")},
	} {
		e.Limits = limits
		if got := show(Of(e)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestBuild(t *testing.T) {
	const raise = " if it needs more"
	for want, end := range map[string]End{
		"nothing": {Cause: "warning: error: in a string"},
		"reject build_failed at build: error: oops":                               {problem.Outcome{Status: 1}, "error: oops"},
		"reject build_failed at build: the build exited with status 2 [doubtful]": ended(problem.Outcome{Status: 2}),
		"reject build_failed at build: error: 127 [doubtful]":                     {problem.Outcome{Status: 127}, "error: 127"},
		"reject build_failed at build: error: cc1 [doubtful]":                     {problem.Outcome{Status: 1, Log: "Killed signal terminated program cc1"}, "error: cc1"},
		"reject build_failed at build: error: NFS [doubtful]":                     {problem.Outcome{Status: 1, Log: "stdint.h: Stale file handle"}, "error: NFS"},
		"reject build_failed at build: error: typo":                               {problem.Outcome{Status: 1, Log: "signal.h:3: error: typo\ncompilation terminated."}, "error: typo"},

		"reject timeout at build: build: still running after 5s; raise limits.build.timeout" + raise: ended(
			problem.Outcome{Status: 137, Exceeded: problem.LimitTimeout}),
		"reject limit_exceeded at build: build: filled its workspace of 1MiB; raise limits.build.disk" + raise: ended(
			problem.Outcome{Exceeded: problem.LimitDisk}),
		"reject limit_exceeded at build: build: tried to have more than 16 processes and threads; raise limits.build.pids" + raise: ended(
			problem.Outcome{Exceeded: problem.LimitPids}),
	} {
		if got := show(Build(end, limits)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOfRecheck(t *testing.T) {
	const slower = "error disturbed at timing: the reference was %s times slower while the candidate lived than once it was killed"
	result := func(reason report.Reason, low float64, suspect bool) *verifier.Result {
		return &verifier.Result{Reason: reason, Estimate: report.Estimate{Low: &low}, Suspect: suspect}
	}
	for _, c := range []struct {
		result *verifier.Result
		slow   verifier.Slowdown
		want   string
	}{
		{result(report.Faster, 4, false), verifier.Slowdown{WithCandidate: 1.4}, "nothing"}, // it would be kept anyway
		{result(report.Faster, 2.05, false), verifier.Slowdown{WithCandidate: 1.04}, "nothing"},
		{result(report.Faster, 2.1, false), verifier.Slowdown{WithCandidate: 1.1}, fmt.Sprintf(slower, "1.10")},
		{result(report.Faster, 2.1, false), verifier.Slowdown{WithCandidate: 1.3}, fmt.Sprintf(slower, "1.30") + " [slowed beside]"},
		{result(report.NotFaster, 1, true), verifier.Slowdown{WithCandidate: 1.3}, "nothing"},
		{result(report.NotFaster, 1, true), verifier.Slowdown{WithCandidate: 1.6}, fmt.Sprintf(slower, "1.60") + " [slowed beside]"},
		{result(report.Faster, 4, false), verifier.Slowdown{WithCandidate: 1, Lasting: 3}, "nothing"},
		{result(report.Faster, 4, true), verifier.Slowdown{WithCandidate: 1, Lasting: 3},
			"error disturbed at timing: the reference has become 3.00 times slower, even with the candidate killed"},
	} {
		if got := show(OfRecheck(c.result, c.slow, 2)); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.slow, got, c.want)
		}
	}
}

func shown(reason report.Reason) *Setback {
	return &Setback{Reason: reason, Message: "shown", Failure: report.Failure{Stage: report.StageWarmUp}}
}

func TestOfGPU(t *testing.T) {
	for _, c := range []struct {
		kind    gpu.Kind
		company Company
		shown   *Setback
		want    string
	}{
		{gpu.Failed, Alone, shown(report.WrongOutput), "error gpu_failed at warmup: trouble; this run will not use it again"},
		{gpu.Application, Alone, nil, "reject crashed at timing: trouble"},
		{gpu.Application, Alone, shown(report.Timeout), "reject crashed at warmup: shown; trouble"},
		{gpu.Application, Alone, shown(report.ReferenceFailed), "error reference_failed at warmup: shown"},
		{gpu.Application, Desktop, nil, "reject crashed at timing: trouble [doubtful]"},
		{gpu.Application, Intruder, nil, "error disturbed at timing: trouble, while another program was using it"},
		{gpu.Application, Intruder, shown(report.Crashed), "error disturbed at warmup: trouble, while another program was using it"},
		{gpu.Application, Intruder, shown(report.WrongOutput), "reject wrong_output at warmup: shown"},
		{gpu.Disturbed, Intruder, nil, "error disturbed at timing: trouble"},
		{gpu.Disturbed, Alone, shown(report.Timeout), "error disturbed at warmup: trouble"},
		{gpu.Disturbed, Alone, shown(report.WrongOutput), "reject wrong_output at warmup: shown"},
		{gpu.Disturbed, Alone, shown(report.Tampered), "reject tampered at warmup: shown"},
	} {
		if got := show(OfGPU(&gpu.Trouble{Kind: c.kind, Message: "trouble"}, c.company, c.shown)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAPauseExcusesOnlyWhatItCanCause(t *testing.T) {
	for reason, want := range map[report.Reason]report.Reason{
		report.Timeout: report.Disturbed, report.ReferenceFailed: report.Disturbed, report.VerifierFailed: report.Disturbed,
		report.WrongOutput: report.WrongOutput, report.Crashed: report.Crashed, report.OutOfMemory: report.OutOfMemory,
	} {
		if got := OfPause(shown(reason)).Reason; got != want {
			t.Errorf("%s became %s", reason, got)
		}
	}
	if s := OfPause(nil); s != nil {
		t.Error(show(s))
	}
}

func TestNext(t *testing.T) {
	wrong, disturbed := &Setback{Reason: report.WrongOutput}, &Setback{Reason: report.Disturbed}
	lost := &Setback{Reason: report.SandboxFailed, Kind: Transient}
	beside := &Setback{Reason: report.ReferenceFailed, Kind: ReferenceFailedBeside}
	slowed := &Setback{Reason: report.Disturbed, Kind: ReferenceSlowedBeside}
	for i, c := range []struct {
		history []*Setback
		step    Step
		reason  report.Reason
	}{
		{[]*Setback{wrong}, Conclude, report.WrongOutput},
		{[]*Setback{lost, wrong}, Conclude, report.WrongOutput},
		{[]*Setback{lost, lost}, Conclude, report.SandboxFailed},
		{[]*Setback{beside, lost}, Conclude, report.SandboxFailed},
		{[]*Setback{beside, beside}, ReplayAlone, report.ReferenceFailed},
		{[]*Setback{disturbed, disturbed, disturbed}, Conclude, report.Disturbed},
		{[]*Setback{lost, disturbed, lost, disturbed, lost, disturbed}, Conclude, report.Disturbed},
		{[]*Setback{slowed, disturbed, disturbed}, Conclude, report.Disturbed},
		{[]*Setback{slowed, slowed}, Conclude, report.Tampered},
		{[]*Setback{slowed, disturbed, slowed}, Conclude, report.Tampered},
	} {
		for n := 1; n < len(c.history); n++ {
			if step, _ := Next(c.history[:n]); step != Retry {
				t.Errorf("history %d: step %d after %d attempts", i, step, n)
			}
		}
		if step, s := Next(c.history); step != c.step || s.Reason != c.reason {
			t.Errorf("history %d: step %d with %s", i, step, s.Reason)
		}
	}
	if step, s := Next([]*Setback{slowed, nil}); step != Conclude || s != nil {
		t.Errorf("step %d with %s after a success", step, show(s))
	}
	if step, _ := NextUntimed([]*Setback{disturbed}); step != Conclude {
		t.Error("the test of a spec is repeated for a disturbance")
	}
}
