package intake

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func TestEachModeGivesItsOutcome(t *testing.T) {
	r := newRig(t)
	sent := request("a", cKeys)
	sent.Options.Seed = strings.Repeat("ab", 32)
	timed := r.judge("ann", sent).Record
	if timed.Reason != report.Faster || timed.Candidate != "tries/one.c" || timed.Spec != "demo" || *timed.Seed != sent.Options.Seed {
		t.Errorf("evaluate: %+v", timed)
	}
	if built := r.judge("ann", inMode(api.Build, sent)).Record; built.Verdict != "" || !*built.Compiled || !built.Cached {
		t.Errorf("build: %+v", built)
	}
	if checked := r.judge("ann", inMode(api.Check, sent)).Record; checked.Candidate != "demo/reference" || checked.Speedup == nil {
		t.Errorf("check: %+v", checked)
	}
	described := r.judge("ann", inMode(api.Describe, sent))
	if got := described.Run; described.Record != nil || got.SpecPath != "demo/kbench.yaml" || got.Fingerprint != timed.Fingerprint {
		t.Errorf("describe: %+v", got)
	}
	sent.Options.CheckOnly = true
	untimed := r.judge("ann", sent).Record
	if untimed.Reason != report.Correct || untimed.Fingerprint != r.judge("ann", inMode(api.Describe, sent)).Run.Fingerprint {
		t.Errorf("check only: %+v", untimed)
	}
	equal(t, "tests of the spec", r.Did("test"), "reference a")
	equal(t, "candidates left on disk", r.onDisk(), "reference a", "reference a") // one of them is only for builds
}

// The local run is on the same service, and differs only in where the files lie and in who is trusted.
func TestAnOutcomeIsThatOfALocalRun(t *testing.T) {
	r := newRig(t)
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if b.Code != "broken" {
			return problem.Outcome{}, nil
		}
		return problem.Outcome{Status: 1, Log: "kernel.c:1:1: error: " + strings.Repeat("long ", 200)}, nil
	}
	local := t.TempDir()
	sent := request("a", cKeys+"build: {include: [../common]}\nverifier: {command: [python3, verify.py]}\nenv: {A: b}",
		api.Files{"common/a.h": text("header"), "demo/verify.py": text("script")})
	set := files.Set{}
	for name, file := range sent.Files {
		set[name] = files.File(file)
	}
	r.must(set.Write(local, os.Geteuid()))
	evalSpec, err := formats.Load(filepath.Join(local, sent.Spec), formats.Options{})
	r.must(err)
	p, err := r.service.Load(t.Context(), evalSpec, nil)
	r.must(err)
	defer p.Close()

	seed := problem.NewSeed()
	sent.Options.Seed = seed.String()
	for name, c := range map[string]api.Candidate{
		"good.c":     {Source: new(text("```c\ncandidate\n```"))},
		`"é"<&>\.c`:  {Source: new(text("broken"))},
		"empty.c":    {Source: new(text(""))},
		"folder":     {Files: api.Files{"kernel.c": text("broken"), "a/b.h": text("header"), ".hidden": text("")}},
		"no source":  {Files: api.Files{"main.c": text("candidate")}},
		"only empty": {Files: api.Files{}},
	} {
		c.Name = filepath.Join(t.TempDir(), name)
		if c.Source != nil {
			r.must(os.WriteFile(c.Name, c.Source.Data, 0o644))
		} else {
			r.must(os.Mkdir(c.Name, 0o755))
		}
		for inner, file := range c.Files {
			r.must(files.Set{inner: files.File(file)}.Write(c.Name, os.Geteuid()))
		}
		want, err := p.Submit(t.Context(), run.Candidate{Path: c.Name, Seed: &seed}).Wait()
		r.must(err)
		sent.Candidate = &c
		got := *r.judge("ann", sent).Record
		got.Batch, got.Stages, got.Cached = want.Batch, want.Stages, want.Cached
		if gotText, wantText := encode(got), encode(want); gotText != wantText {
			t.Errorf("%s:\n got %s\nwant %s", name, gotText, wantText)
		}
	}
	got, want := *r.judge("ann", inMode(api.Describe, sent)).Run, p.Conditions(t.Context(), false)
	if got.Started, got.SpecPath = want.Started, want.SpecPath; !reflect.DeepEqual(got, want) {
		t.Errorf("run.json:\n got %+v\nwant %+v", got, want)
	}
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestNotesAndErrorsHaveTheCallersNames(t *testing.T) {
	r := newRig(t)
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		if b.Code == "reference broken" {
			return problem.Outcome{Status: 1, Log: "kernel.c:3:1: error: no"}, nil
		}
		return problem.Outcome{}, nil
	}
	for range 2 { // the second job finds the problem loaded
		notes := r.judge("ann", request("a", cKeys)).Notes
		if len(notes) != 1 || !strings.HasPrefix(notes[0], "warning: demo/kbench.yaml: `args` were not checked") {
			t.Errorf("notes: %q", notes)
		}
	}
	broken := r.judge("ann", request("broken", cKeys))
	if broken.Record.Reason != report.ReferenceFailed || len(broken.Notes) != 1 {
		t.Fatalf("got %s", encode(broken))
	}
	contains(t, broken.Notes[0], "\ndemo/reference:3:1: error: no")
	r.namesNoFolder(encode(broken))

	r.refused(request("a", cKeys+"round: 5"), `demo/kbench.yaml:7: unknown key "round"; did you mean "rounds"?`)
	r.refused(request("a", cKeys+"reference: absent.c"), `demo/kbench.yaml:7: reference: cannot use "demo/absent.c": no such file`)
	r.refused(request("a", cKeys+"reference: .."), `cannot use the reference "."`)
	r.refused(request("a", "a: [b"), "demo/kbench.yaml:", "invalid YAML")
	r.refused(request("a", "#"+strings.Repeat(" ", 1<<20)), "demo/kbench.yaml: larger than the limit of 1 MiB")
}

func TestAMalformedRequestIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	r := newRig(t)
	for phrase, change := range map[string]func(*api.Request){
		"unknown mode":               func(q *api.Request) { q.Mode = "run" },
		"needs a candidate":          func(q *api.Request) { q.Candidate = nil },
		"takes no candidate":         func(q *api.Request) { q.Mode = api.Check },
		"is not among the files":     func(q *api.Request) { q.Spec = "/etc/passwd" },
		"--seed":                     func(q *api.Request) { q.Options.Seed = "12" },
		"either `source` or `files`": func(q *api.Request) { q.Candidate.Files = api.Files{} },
		"the candidate's name":       func(q *api.Request) { q.Candidate.Name = strings.Repeat("a", 4000) },
	} {
		sent := request("a", cKeys)
		change(&sent)
		r.refused(sent, phrase)
	}
	if r.folders.dir != "" {
		t.Error("a folder was made")
	}
}

func TestCancellingOneJobSparesTheOthers(t *testing.T) {
	r := newRig(t)
	r.OnEvaluate = func(ctx context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if e.Candidate.Code() == "endless" {
			<-ctx.Done()
			return nil, context.Cause(ctx)
		}
		return fake.Faster(), nil
	}
	endless := request("a", cKeys)
	endless.Candidate.Source = new(text("endless"))
	ctx, cancel := context.WithCancelCause(t.Context())
	first := r.start(ctx, endless)
	r.await("its timing", func() bool { return len(r.Did("time")) == 1 })
	second := r.start(t.Context(), request("a", cKeys))
	r.await("the second job", func() bool { return r.users() == 2 })
	cause := errors.New("the caller gave up")
	cancel(cause)
	if err := first(); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	r.must(second())

	third := r.start(t.Context(), endless)
	r.await("its timing", func() bool { return len(r.Did("time")) == 3 })
	r.Close()
	_, later := r.Judge(t.Context(), "ann", endless)
	for _, err := range []error{third(), later} {
		if !errors.Is(err, errClosed) || fault.IsUsage(err) {
			t.Errorf("after Close: %v", err)
		}
	}
}
