package run

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/store"
	"github.com/kbench-dev/kbench/test/fake"
)

func (r *rig) write(dir string, contents map[string]string) {
	for name, text := range contents {
		r.must(files.Set{name: {Data: []byte(text)}}.Write(dir, os.Geteuid()))
	}
}

// resume returns what was printed, and what then stands in the folder.
func (r *rig) resume(b Batch, out string) (printed, standing []report.Record) {
	r.t.Helper()
	stored, read := r.store(out)
	r.must(r.service.Evaluate(r.t.Context(), b, Output{Store: stored, Emit: collect(&printed)}))
	return printed, read()
}

func (r *rig) fingerprint(specPath string) report.Fingerprint {
	r.t.Helper()
	s, err := spec.Load(specPath, builtin.Languages)
	r.must(err)
	p, err := r.service.prepare(r.t.Context(), s, nil, true)
	r.must(err)
	return p.fingerprint
}

func TestWhatChangesTheFingerprint(t *testing.T) {
	const nothing, conditions, theProblem = "nothing", "the conditions", "the problem"
	r := newRig(t, small)
	path := r.batch("a", cKeys+"verifier: {command: [sh, verify.sh]}").Spec.Path
	dir := filepath.Dir(path)
	r.service.options.OutDir = dir + "/results/shard-1"
	r.write(dir, map[string]string{
		"verify.sh": "python3 check.py cases/*.txt 'my limits.json'", "check.py": "import numpy\nfrom lib import compare",
		"lib/compare.py": "", "lib/__init__.py": "", "cases/1.txt": "", "my limits.json": "",
	})
	edit := func(name string) func() { return func() { r.write(dir, map[string]string{name: "edited"}) } }
	last := r.fingerprint(path)
	for _, c := range []struct {
		what    string
		change  func()
		changes string
	}{
		{"a candidate", edit("attempt.c"), nothing},
		{"a candidate's folder", func() { r.write(dir, map[string]string{"tries/a/kernel.c": "", "tries/a/x.h": ""}) }, nothing},
		{"a report", edit("report.html"), nothing},
		{"a log", edit("logs/run.log"), nothing},
		{"a job's output", edit("results/logs/1.out"), nothing},
		{"another run's folder", func() { r.write(dir, map[string]string{"old/results.jsonl": "", "old/junit.xml": ""}) }, nothing},
		{"the jobs", func() { r.service.options.Jobs = 3 }, nothing},
		{"a module that is imported", edit("lib/compare.py"), theProblem},
		{"its package", edit("lib/__init__.py"), theProblem},
		{"data in a pattern", edit("cases/2.txt"), theProblem},
		{"data by name", edit("my limits.json"), theProblem},
		{"the script", edit("verify.sh"), theProblem},
		{"the reference", edit("reference"), theProblem},
		{"data that nothing names", edit("data/table.bin"), conditions},
		{"the runtime", func() { r.service.options.Chosen.Runtime = "runsc" }, conditions},
		{"the policy", func() { r.service.options.Chosen.Policy = "strict" }, conditions},
		{"kbench", func() { r.service.options.Version = "newer" }, conditions},
	} {
		c.change()
		now, changed := r.fingerprint(path), nothing
		if now.Problem() != last.Problem() {
			changed = theProblem
		} else if now != last {
			changed = conditions
		}
		if last = now; changed != c.changes {
			t.Errorf("%s changed %s, not %s", c.what, changed, c.changes)
		}
	}
}

func TestEveryExampleHasOneFingerprintWhereverItLies(t *testing.T) {
	r := newRig(t, small.WithGPUs(1))
	examples, _ := filepath.Glob("../../examples/*/" + spec.FileName) // the pattern is valid
	seen := map[report.Fingerprint]bool{}
	for _, path := range examples {
		moved := filepath.Join(t.TempDir(), filepath.Base(filepath.Dir(path)))
		r.must(os.CopyFS(moved, os.DirFS(filepath.Dir(path))))
		here, there := r.fingerprint(path), r.fingerprint(moved)
		if here != there || seen[here] {
			t.Errorf("%s: %s, and %s elsewhere", path, here, there)
		}
		seen[here] = true
	}
	if len(seen) < 3 {
		t.Errorf("found only %v", examples)
	}
}

func TestSettingsThatAreChangedBackCostNothing(t *testing.T) {
	r := newRig(t, small)
	r.byName()
	b, out := r.batch("a", cKeys, "fast", "wrong"), t.TempDir()
	described := func() report.Fingerprint {
		var run report.Run
		text, err := os.ReadFile(filepath.Join(out, store.RunFile))
		r.must(errors.Join(err, json.Unmarshal(text, &run)))
		return run.Fingerprint
	}
	first, _ := r.resume(b, out)
	for _, step := range []struct {
		reference, runtime string
		printed            report.Reason
		firstStand         bool
		timings            int
	}{
		{"broken", "", report.ReferenceFailed, true, 2},
		{"reference a", "", report.Faster, true, 2},
		{"reference a", "runsc", report.Faster, false, 4},
		{"reference a", "", report.Faster, true, 4},
	} {
		r.must(os.WriteFile(b.Spec.Reference, []byte(step.reference), 0o644))
		r.service.options.Chosen.Runtime = step.runtime
		printed, standing := r.resume(b, out)
		expect(t, printed[0], step.printed)
		if len(standing) != 2 || (standing[0].Batch == first[0].Batch) != step.firstStand || described() != standing[1].Fingerprint || len(r.Did("time")) != step.timings {
			t.Fatalf("%+v: after %v, run.json has %s, and these stand: %+v", step, r.Did("time"), described(), standing)
		}
	}
}

func TestAGivenSeedIsNotAnsweredFromAnother(t *testing.T) {
	r := newRig(t, small)
	b, out := r.batch("a", cKeys, "fast"), t.TempDir()
	r.resume(b, out)
	b.Seed = new(problem.NewSeed())
	for range 2 {
		if printed, _ := r.resume(b, out); *printed[0].Seed != b.Seed.String() || len(r.Did("time")) != 2 {
			t.Errorf("the seed is %s, after %v", *printed[0].Seed, r.Did("time"))
		}
	}
}

func TestASuiteIsJudgedAgainUnderOtherSettings(t *testing.T) {
	r := newRig(t, small)
	b, out := r.batch("a", torchKeys, "fast"), t.TempDir()
	for _, policy := range []string{"default", "strict", "default"} {
		r.service.options.Chosen.Policy, r.service.options.Chosen.Runtime = policy, "runc"
		stored, read := r.store(out)
		r.must(r.service.EvaluateSuite(t.Context(), suiteOf(b), Output{Store: stored, Emit: collect(new([]report.Record))}))
		equal(t, "stored", candidatesOf(read()), b.Names...)
	}
	equal(t, "timed", r.Did("time"), "fast", "fast")
}

func TestRecordsBehindASlowBuildAreOnDisk(t *testing.T) {
	r := newRig(t, large, func(o *Options) { o.Jobs = 2 })
	b, out := r.batch("a", cKeys, "slow", "fast", "faster"), t.TempDir()
	r.OnBuild = func(_ context.Context, build *fake.Build) (problem.Outcome, error) {
		if build.Code == "slow" {
			r.await("the others to be on disk", func() bool {
				count := 0
				return store.Each(out, func(report.Record) { count++ }) == nil && count == 2
			})
		}
		return problem.Outcome{}, nil
	}
	_, standing := r.resume(b, out)
	equal(t, "stored", candidatesOf(standing), b.Names...)
	if left, _ := os.ReadDir(out); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestAnOutputThatBlocksHoldsNoLease(t *testing.T) {
	r := newRig(t, small)
	b, deadline := r.batch("a", cKeys, numbered(20)...), time.After(20*time.Second)
	r.must(r.service.Evaluate(t.Context(), b, Output{Emit: func(report.Record) error {
		return r.options.Progress.Aside(func() error {
			for len(r.Did("time")) < len(b.Names) || r.holdsLease() {
				select {
				case <-time.After(time.Millisecond):
				case <-deadline:
					return errors.New("the timings wait for the output")
				}
			}
			return nil
		})
	}}))
	contains(t, r.progress(), "[20/20] timing")
}

func (r *rig) holdsLease() bool {
	queue, _ := r.leases.List(r.t.Context())
	return len(queue) > 0
}

func TestAHeaderThatWasNotUsedIsAWarning(t *testing.T) {
	r := newRig(t, small)
	dir := t.TempDir()
	r.write(dir, map[string]string{
		"base/parts/step.h": "old", "changed/parts/step.h": "new", "same/parts/step.h": "old",
		"changed/kernel.c": "fast", "same/kernel.c": "fast", "alone/kernel.c": "fast",
	})
	b := r.batch("a", cKeys+"build: {include: ["+dir+"/base]}")
	b.Names = []string{dir + "/changed/kernel.c", dir + "/changed", dir + "/same/kernel.c", dir + "/alone/kernel.c"}
	b.Paths = slices.Values(b.Names)
	for i, record := range r.evaluate(b) {
		if (len(record.Warnings) > 0) != (i == 0) {
			t.Errorf("%s: %q", record.Candidate, record.Warnings)
		}
	}
}
