package run

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

// byName makes candidates do what their code says.
func (r *rig) byName() {
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if strings.Contains(b.Code, "broken") {
			return problem.Outcome{Status: 1, Log: "kernel.c:1:5: error: oops\n"}, nil
		}
		return problem.Outcome{}, nil
	}
	r.OnEvaluate = func(ctx context.Context, e fake.Evaluation) (*verifier.Result, error) {
		switch e.Candidate.Code() {
		case "wrong":
			return nil, fake.Finding(problem.Candidate, report.WrongOutput, "y[0] is 7")
		case "hangs":
			<-ctx.Done()
			return nil, context.Cause(ctx)
		}
		return fake.Faster(), nil
	}
}

func TestEachCandidateGetsItsRecord(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	b, out := r.batch("a", cKeys, "fast", "wrong", "broken", " "), t.TempDir()
	stored, read := r.store(out)
	var records []report.Record
	r.must(r.service.Evaluate(t.Context(), b, Output{Store: stored, Emit: collect(&records)}))
	equal(t, "printed", candidatesOf(records), b.Names...)
	equal(t, "stored", candidatesOf(read()), b.Names...)

	kept, wrong, broken, empty := records[0], records[1], records[2], records[3]
	expect(t, kept, report.Faster)
	expect(t, wrong, report.WrongOutput, "y[0] is 7, in case default")
	expect(t, broken, report.BuildFailed, b.Names[2]+":1:5: error: oops")
	expect(t, empty, report.BadSource, "holds no code")
	for what, ok := range map[string]bool{
		"a keep's fields": *kept.Compiled && *kept.Correct && *kept.Speedup == 2 && kept.Failure == nil && *kept.PeakMemoryBytes > 0 &&
			kept.Timing == "sealed" && kept.Runtime == "runc" && kept.Spec == "a" && kept.GPU == nil && !kept.Cached && len(kept.Warnings) == 0,
		"a keep's stages":           kept.Stages.Build != nil && kept.Stages.Wait != nil && kept.Stages.Evaluate != nil,
		"a wrong answer":            *wrong.Compiled && !*wrong.Correct && wrong.Speedup == nil && *wrong.Failure.Case == "default",
		"fresh seeds":               *kept.Seed != *wrong.Seed,
		"no lease without a build":  !*broken.Compiled && broken.Seed == nil && broken.Stages.Wait == nil && broken.Failure.Stage == report.StageBuild,
		"no build without a source": !*empty.Compiled && empty.Stages.Build == nil && empty.Failure.Stage == report.StageSource,
	} {
		if !ok {
			t.Errorf("%s: %+v", what, records)
		}
	}
	contains(t, r.progress(), "testing the spec a against", "[1/4] building "+b.Names[0], "[2/4] timing "+b.Names[1])
	equal(t, "one reference for all", r.Did("test"), "reference a")

	var described report.Run
	text, err := os.ReadFile(filepath.Join(out, "run.json"))
	r.must(errors.Join(err, json.Unmarshal(text, &described)))
	if described.SpecSHA256 != kept.SpecSHA256 || described.Images["verifier"] != "sha256:verifier" || described.Versions["compiler"] != "/tools/bin/cc" ||
		!slices.Equal(described.Hardware.WorkerCPUs, []int{1}) {
		t.Errorf("%s", text)
	}
}

func TestAGivenSeedReachesTheVerifier(t *testing.T) {
	r := newRig(t, small)
	b := r.batch("a", cKeys, "fast")
	b.Seed = new(problem.NewSeed())
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if e.Seed != *b.Seed {
			t.Errorf("the verifier got %s", e.Seed)
		}
		return fake.Faster(), nil
	}
	if seed := *r.evaluate(b)[0].Seed; seed != b.Seed.String() {
		t.Errorf("the record has %s", seed)
	}
}

func TestBuildTimesNothingAndFillsTheCache(t *testing.T) {
	r := newRig(t, fake.Machine{CPUs: 1})
	r.byName()
	b := r.batch("a", cKeys, "fast", "broken")
	for _, cached := range []bool{false, true} {
		var records []report.Record
		r.must(r.service.Build(t.Context(), b, collect(&records)))
		if built := records[0]; built.Verdict != "" || !*built.Compiled || built.Cached != cached {
			t.Errorf("%+v", built)
		}
		expect(t, records[1], report.BuildFailed)
	}
	equal(t, "builds", slices.Sorted(slices.Values(r.Did("build"))), "broken", "broken", "fast", "reference a")

	err := r.service.Build(t.Context(), r.batch("broken", cKeys, "fast"), func(report.Record) error { return errors.New("there was a record") })
	contains(t, err.Error(), "the reference failed", "oops")
	contains(t, r.service.Evaluate(t.Context(), b, Output{}).Error(), "cannot time on one CPU")
}

func TestResumeEvaluatesOnlyWhatHasNoVerdict(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	b, out := r.batch("a", cKeys, "fast", "wrong", "edited"), t.TempDir()
	var first, second []report.Record
	stored, read := r.store(out)
	r.must(r.service.Evaluate(t.Context(), b, Output{Store: stored, Emit: collect(&first)}))
	read()
	r.must(os.WriteFile(b.Names[2], []byte("mended"), 0o644))
	stored, read = r.store(out)
	r.must(r.service.Evaluate(t.Context(), b, Output{Store: stored, Emit: collect(&second)}))
	equal(t, "timed", r.Did("time"), "fast", "wrong", "edited", "mended")
	equal(t, "stored", candidatesOf(read()), b.Names...)
	if len(second) != 3 || *second[0].Seed != *first[0].Seed || *second[2].Seed == *first[2].Seed {
		t.Errorf("first %+v, and then %+v", first, second)
	}
}

func TestEachPathGetsItsRecordBeforeTheNextArrives(t *testing.T) {
	r := newRig(t, small)
	b := r.batch("a", cKeys, numbered(3)...)
	paths, answered := b.Names, make(chan string)
	b.Names, b.Paths = nil, func(yield func(string) bool) {
		for _, path := range paths {
			if !yield(path) || <-answered != path {
				t.Errorf("no record for %s", path)
			}
		}
	}
	r.must(r.service.Evaluate(t.Context(), b, Output{Emit: func(record report.Record) error {
		answered <- record.Candidate
		return nil
	}}))
	contains(t, r.progress(), "[3] timing")
}

func TestARefusedSpecGivesAnErrorAndNoRecords(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	r.OnSelfTest = func(context.Context, *fake.Task) error {
		return &verifier.Fault{Reason: report.SpecRefused, Message: "zeros would pass", Hint: "vary the inputs"}
	}
	b := r.batch("a", cKeys, "broken", "fast")
	paths := b.Names
	b.Paths = func(yield func(string) bool) { // as standard input, which stays open
		_ = yield(paths[0]) && yield(paths[1])
		<-t.Context().Done()
	}
	var records []report.Record
	err := r.service.Evaluate(t.Context(), b, Output{Emit: collect(&records)})
	if !fault.IsUsage(err) || fault.Describe(err) != "zeros would pass; vary the inputs" || len(records) > 0 || len(r.Did("test")) != 1 {
		t.Errorf("%v, with %d records after %v", err, len(records), r.Did("test"))
	}
}

func TestBadInputIsExplainedBeforeAnySandboxIsNeeded(t *testing.T) {
	r := newRig(t, small)
	for keys, phrase := range map[string]string{gpuKeys: "no GPU was found", cKeys + "limits: {run: {cpus: 2}}": "the verifier needs one more"} {
		contains(t, r.service.Evaluate(t.Context(), r.batch("a", keys), Output{}).Error(), phrase)
	}
	if r.entered.Load() > 0 {
		t.Error("a sandbox was asked for")
	}
}

func TestAnOutputThatFailsStopsTheRun(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	closed := errors.New("the pipe is closed")
	b := r.batch("a", cKeys, append([]string{"broken", "hangs"}, numbered(100)...)...)
	err := r.service.Evaluate(t.Context(), b, Output{Emit: func(report.Record) error { return closed }})
	if !errors.Is(err, closed) || len(r.Did("build")) > 40 {
		t.Errorf("%v, after %d builds", err, len(r.Did("build")))
	}
}

func TestAnInterruptionBlamesNobodyAndLosesNoTiming(t *testing.T) {
	r := newRig(t, large)
	r.byName()
	ctx, interrupt := context.WithCancelCause(t.Context())
	signal := errors.New("SIGINT")
	b := r.batch("a", cKeys, "slow build", "fast", "hangs")
	r.OnBuild = func(ctx context.Context, build *fake.Build) (problem.Outcome, error) {
		switch build.Code {
		case "slow build":
			<-ctx.Done()
			return problem.Outcome{}, context.Cause(ctx)
		case "hangs":
			r.await("the first timing to be over", func() bool { return len(r.Tasks(removedCandidate)) > 0 })
		}
		return problem.Outcome{}, nil
	}
	go func() {
		r.await("the hang", func() bool { return slices.Contains(r.Did("time"), "hangs") })
		interrupt(signal)
	}()
	stored, read := r.store(t.TempDir())
	var printed []report.Record
	if err := r.service.Evaluate(ctx, b, Output{Store: stored, Emit: collect(&printed)}); !errors.Is(err, signal) || len(printed) > 0 {
		t.Errorf("%v, with %+v", err, printed)
	}
	equal(t, "stored", candidatesOf(read()), b.Names[1])
}

func removedCandidate(t *fake.Task) bool { return t.Spec.Role == policy.Candidate && t.Removed() }

func TestASlowBuildIdlesNoLane(t *testing.T) {
	r := newRig(t, large, func(o *Options) { o.Jobs = 2 })
	const others = 40 // more than may be without a verdict at once
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if b.Code == "slow" {
			r.await("all the others to be timed", func() bool { return len(r.Did("time")) == others })
		}
		return problem.Outcome{}, nil
	}
	for _, record := range r.evaluate(r.batch("a", cKeys, append([]string{"slow"}, numbered(others)...)...)) {
		expect(t, record, report.Faster)
	}
	if timed := r.Did("time"); timed[others] != "slow" {
		t.Errorf("timed %v", timed)
	}
}

func TestUntimedWorkNeverSharesACPUWithATiming(t *testing.T) {
	for name, machine := range map[string]fake.Machine{"in turns": small, "apart": large} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, machine)
			timedCPUs, timings := []int{machine.CPUs - 1, machine.CPUs - 2}, new(atomic.Int64)
			check := func(what string, cpus []int) {
				if slices.Contains(timedCPUs, cpus[0]) && (timings.Load() > 0 || machine.CPUs > 2) {
					t.Errorf("a %s ran on %v", what, cpus)
				}
			}
			r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
				check("build", b.Task.CPUs)
				return problem.Outcome{}, nil
			}
			r.OnCreate = func(task *fake.Task) error {
				if task.Spec.Role == policy.Candidate {
					check("sandbox's creation", task.Spec.CPUs)
				}
				return nil
			}
			r.OnEvaluate = func(ctx context.Context, _ fake.Evaluation) (*verifier.Result, error) {
				timings.Add(1)
				defer timings.Add(-1)
				if queue, _ := r.leases.List(ctx); !slices.ContainsFunc(queue, func(l lease.Request) bool { return l.Exclusive }) {
					t.Error("a timing has no lease")
				}
				time.Sleep(2 * time.Millisecond) // room for anything that would overlap
				return fake.Faster(), nil
			}
			r.evaluate(r.batch("a", cKeys, numbered(30)...))
		})
	}
}

func TestWaitingArtifactsAreNotInMemory(t *testing.T) {
	const size, count = 8 << 20, 6
	r := newSerialRig(t, small)
	table := make([]byte, size)
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		b.Output["table"] = files.File{Data: table}
		return problem.Outcome{}, nil
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.evaluate(r.batch("a", cKeys, numbered(count)...))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size {
		t.Errorf("%d artifacts of %d bytes cost %d bytes of memory", count, size, allocated)
	}
}

func TestCheck(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	record, err := r.service.Check(t.Context(), r.batch("a", cKeys).Spec)
	if err != nil || *record.Speedup != 2 {
		t.Errorf("%v: %+v", err, record)
	}
	equal(t, "timed", r.Did("time"), "reference a")

	_, err = r.service.Check(t.Context(), r.batch("broken", cKeys).Spec)
	if !fault.IsUsage(err) || !strings.Contains(err.Error(), "the reference failed") {
		t.Error(err)
	}
}

func TestCheckTellsASpecsFaultFromTheHosts(t *testing.T) {
	r := newRig(t, small)
	r.OnEvaluate = func(_ context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if e.Candidate.Code() == "reference random" {
			return nil, fake.Finding(problem.Candidate, report.WrongOutput, "y[0] is 7")
		}
		return nil, errors.New("the verifier stopped answering")
	}
	if _, err := r.service.Check(t.Context(), r.batch("random", cKeys).Spec); !fault.IsUsage(err) || !strings.Contains(err.Error(), "a copy of itself: y[0] is 7") {
		t.Error(err)
	}
	if _, err := r.service.Check(t.Context(), r.batch("a", cKeys).Spec); fault.IsUsage(err) || !strings.Contains(fault.Hint(err), "doctor") {
		t.Error(err)
	}
}

func TestFindBatch(t *testing.T) {
	r := newRig(t, small)
	b := r.batch("a", cKeys)
	dir := filepath.Dir(b.Spec.Path)
	r.must(files.Set{"candidates/x.c": {}, "candidates/notes.txt": {}}.Write(dir, os.Geteuid()))
	found, err := FindBatch(b.Spec, nil, nil, r.options.Progress)
	r.must(err)
	equal(t, "found", found.Names, dir+"/candidates/x.c")
	contains(t, r.progress(), "skipping what is not a candidate", "notes.txt")

	found, err = FindBatch(b.Spec, []string{"-"}, strings.NewReader("a.c\n\nb.c"), r.options.Progress)
	r.must(err)
	equal(t, "read", slices.Collect(found.Paths), "a.c", "b.c")
	if _, err := FindBatch(b.Spec, []string{"-", "a.c"}, nil, r.options.Progress); !fault.IsUsage(err) {
		t.Error(err)
	}
}
