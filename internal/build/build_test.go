package build

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/test/fake"
)

type rig struct {
	*fake.Sandbox
	t      *testing.T
	config Config
	log    bytes.Buffer
}

// newRig builds torch candidates, which have a prerequisite.
func newRig(t *testing.T) *rig {
	r := &rig{Sandbox: fake.NewSandbox(t), t: t}
	s, err := spec.Load("../../examples/torch-gelu", builtin.Languages)
	r.must(err)
	progress := report.NewProgress(&r.log, 0, false)
	r.config = Config{Source: s.Source, Sandbox: r.Sandbox, Progress: progress, Leases: lease.NewBroker(lease.Queue(t.TempDir()), []int{0}, progress.Status)}
	r.config.Plan, err = language.Of(s).Plan(s, language.Host{Tools: fake.View{}})
	r.must(err)
	r.config.Terms, err = environment.Vet(environment.Request{}, environment.Options{})
	r.must(err)
	r.config.Cache, err = cache.Open(t.TempDir(), 1<<20)
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// build insists on an artifact that holds the code.
func (r *rig) build(b *Builder, code string) Result {
	r.t.Helper()
	result := r.try(b, code)
	if result.Setback != nil {
		r.t.Fatalf("%s: %s", code, result.Setback.Message)
	}
	defer result.Artifact.Close()
	set, err := result.Artifact.Read("")
	if err != nil || string(set["kernel.so"].Data) != code {
		r.t.Fatalf("%s: %v, %v", code, set.Names(), err)
	}
	return result
}

func (r *rig) try(b *Builder, code string) Result {
	return b.Build(r.t.Context(), problem.Candidate, candidate.Source{Path: code, Main: code, Files: files.Set{"kernel.py": {Data: []byte(code)}}})
}

func TestAllThatCanChangeAnArtifactIsInItsKey(t *testing.T) {
	r := newRig(t)
	r.build(New(r.config), "a")
	if !r.build(New(r.config), "a").Cached || r.build(New(r.config), "b").Cached {
		t.Error("the cache does not go by the source")
	}
	recipe := &r.config.Plan.Recipes[problem.Candidate]
	for what, change := range map[string]func(){
		"toolchain": func() { r.config.Toolchain = "new" },
		"limits":    func() { r.config.Terms.Policy.Limits.Build.Pids++ },
		"variables": func() { r.config.Terms.Request.Vars = []string{"A=1"} },
		"support":   func() { recipe.Support["new.h"] = files.File{} },
		"machine":   func() { recipe.Machine = "other" },
		"command":   func() { recipe.Command = func(files.Set) []string { return []string{"make"} } },
	} {
		change()
		if r.build(New(r.config), "a").Cached {
			t.Errorf("a change of the %s went unnoticed", what)
		}
	}
}

func TestAnArtifactThatCannotBeCachedIsStillUsed(t *testing.T) {
	r := newRig(t)
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		b.Output["table"] = files.File{Data: make([]byte, 2<<20)}
		return problem.Outcome{}, nil
	}
	b := New(r.config)
	r.build(b, "a")
	if r.build(b, "a").Cached || strings.Count(r.log.String(), "not being cached: the artifact is larger") != 1 {
		t.Error(r.log.String())
	}
}

func TestOutputThatCannotBeUsedIsTheCandidatesFault(t *testing.T) {
	r := newRig(t)
	r.config.Plan.Recipes[problem.Candidate].Product = "kernel.so"
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		switch b.Code {
		case "nothing":
			clear(b.Output)
		case "deep":
			b.Output[strings.Repeat("d/", 40)+"x"] = files.File{}
		case "long":
			b.Output[strings.Repeat(strings.Repeat("d", 200)+"/", 16)+"x"] = files.File{}
		case "large sources":
			return problem.Outcome{}, environment.ErrSourcesTooLarge
		}
		return problem.Outcome{}, nil
	}
	for code, want := range map[string]string{
		"nothing": "the build wrote no shared library", "deep": "output cannot be used: directories nest", "large sources": "filled its workspace",
		"long": "longer than the limit of 3072 bytes",
	} {
		s := r.try(New(r.config), code).Setback
		if s == nil || s.Reason.Verdict() != report.Reject || s.Failure.Stage != report.StageBuild || !strings.Contains(s.Message, want) {
			t.Errorf("%s: %+v", code, s)
		}
	}
}

// askForHeaders makes each build ask for the flags that its code is, unless it may not or they are stored.
func (r *rig) askForHeaders(headerStatus int) {
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if b.Code == "" {
			if len(b.Task.Sources)+len(b.Task.Mounts) > 0 {
				r.t.Errorf("a header's build got %+v", b.Task)
			}
			return problem.Outcome{Status: headerStatus}, nil
		}
		if slices.ContainsFunc(b.Task.Env, func(entry string) bool { return strings.HasPrefix(entry, "KBENCH_WANTED_HEADER=") }) {
			b.Output = files.Set{"wanted-header": {Data: []byte(b.Code)}}
		}
		return problem.Outcome{}, nil
	}
}

func TestOnlyAFewSafePrerequisitesAreMade(t *testing.T) {
	r := newRig(t)
	r.askForHeaders(0)
	b := New(r.config)
	for _, flags := range []string{"-fplugin=x.so", "-O0", "-O1", "-O2", "-O3"} {
		r.build(b, flags)
	}
	want := []string{"-fplugin=x.so", "-fplugin=x.so", "-O0", "", "-O0", "-O1", "", "-O1", "-O2", "", "-O2", "-O3"}
	if got := r.Did("build"); !slices.Equal(got, want) {
		t.Errorf("built %q", got)
	}
}

func TestBuildsDoWithoutAPrerequisiteThatFails(t *testing.T) {
	r := newRig(t)
	r.askForHeaders(1)
	b := New(r.config)
	r.build(b, "-O1")
	r.build(b, "-O2")
	if got := r.Did("build"); !slices.Equal(got, []string{"-O1", "", "-O1", "-O2"}) || strings.Count(r.log.String(), "without a precompiled header") != 1 {
		t.Errorf("built %q, and said %s", got, r.log.String())
	}
}

func TestAScriptTooLongToBeAnArgumentIsAFile(t *testing.T) {
	for length, inFile := range map[int]bool{longestArgument: false, longestArgument + 1: true} {
		script, support := strings.Repeat(":", length), files.Set{"a.h": {}}
		task := withScriptInFile(environment.Build{Args: language.InShell(script), Support: support, SupportDir: "/kbench"})
		got := task.Args[len(task.Args)-1]
		if inFile {
			got = string(task.Support[strings.TrimPrefix(got, "/kbench/")].Data)
		}
		if _, hasHeader := task.Support["a.h"]; got != script || !hasHeader || len(support) != 1 {
			t.Errorf("%d bytes: %.40q with %v", length, task.Args, task.Support.Names())
		}
	}
}
