// Package e2e tests the real binary against real containerd, runc, runsc and gcc.
// It needs root, so it runs only with KBENCH_E2E=1, which `make test` sets.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

var host *harness.Host

// slowness stretches every deadline, for the emulated guest.
var slowness time.Duration = 1

func TestMain(m *testing.M) {
	if os.Getenv("KBENCH_E2E") == "" {
		fmt.Println("the end-to-end tests need root and are off; `make test` runs them")
		return
	}
	if inGuest() {
		slowness = 12
	}
	// Tests that wait in takeHost must not use up the places of those that run.
	_ = flag.Set("test.parallel", "100") // the testing package defines it
	var err error
	if host, err = harness.New(); err == nil {
		status := m.Run()
		if err = host.Close(); err == nil {
			os.Exit(status)
		}
	}
	fmt.Println(err)
	os.Exit(1)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var hostInUse sync.Mutex

// takeHost waits until no other parallel test uses host. They check it for residue, so they cannot share it.
func takeHost(t *testing.T) {
	hostInUse.Lock()
	t.Cleanup(hostInUse.Unlock)
}

// untimed starts a test in which kbench times nothing, so that one CPU is enough. Such tests come
// last, one at a time, while TestTorchCompiledCandidates makes its header on another.
// The time that is reported for each includes its wait.
func untimed(t *testing.T) {
	t.Parallel()
	takeHost(t)
}

func eachRuntime(t *testing.T, test func(t *testing.T, runtime string)) {
	for _, runtime := range harness.Runtimes {
		t.Run(runtime, func(t *testing.T) { test(t, runtime) })
	}
}

// inFull leaves a slow test to `make test-full`. It is for examples, scale, and combinations of what is tested apart.
func inFull(t *testing.T) {
	if testing.Short() {
		t.Skip("`make test-full` runs this")
	}
}

// eachRuntimeInFull leaves runsc to `make test-full`.
func eachRuntimeInFull(t *testing.T, test func(t *testing.T, runtime string)) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		if runtime != "runc" {
			inFull(t)
		}
		test(t, runtime)
	})
}

// inBin returns a folder that make has installed.
func inBin(t *testing.T, name string) string {
	dir, err := filepath.Abs("../../bin/" + name)
	must(t, err)
	if _, err := os.Stat(dir + "/.installed"); err != nil {
		t.Fatalf("run make envs gvisor: %v", err)
	}
	return dir
}

type files = map[string]string

// project is a directory that kbench runs in. When its test ends, nothing may be left of the runs.
type project struct {
	t         *testing.T
	dir       string
	spec      string // for judge
	env       []string
	unguarded bool
}

func at(t *testing.T, dir string) project {
	t.Cleanup(func() {
		if err := harness.Await(5*time.Second*slowness, host.Residue); err != nil {
			t.Error(err)
		}
	})
	dir, err := filepath.Abs(dir)
	must(t, err)
	return project{t: t, dir: dir, spec: "."}
}

func newProject(t *testing.T, contents files) project {
	p := at(t, t.TempDir())
	p.write(contents)
	return p
}

// apart returns an empty project that has an installation of its own, and leaves host alone.
func apart(t *testing.T) project {
	own, err := harness.New()
	must(t, err)
	t.Cleanup(func() { must(t, own.Close()) })
	return project{t: t, dir: t.TempDir(), spec: ".", env: own.Env()}
}

// smallArenas is for problems with little data. Most of a small verdict's time goes to touching its arenas.
const smallArenas = "window_data: 1MiB\n"

// chainProject has harness.Chain as its problem, with a wide margin around min_speedup.
func chainProject(t *testing.T, moreSpec string, contents files) project {
	p := newProject(t, files{
		"kbench.yaml": harness.ChainSpec + smallArenas + "min_speedup: 2\n" + moreSpec,
		"reference.c": harness.Chain(8, ""), "fast.c": fast(""),
	})
	p.write(contents)
	return p
}

// quickProject is for tests that are not about speed. It keeps whatever is correct, in a tenth of chainProject's time.
func quickProject(t *testing.T, moreSpec string, contents files) project {
	p := newProject(t, files{
		"kbench.yaml": harness.ChainSpec + smallArenas + "min_speedup: 0\nrounds: 5\n" + moreSpec,
		"reference.c": harness.Chain(1, ""), "fast.c": fast(""),
	})
	p.write(contents)
	return p
}

// fast is a candidate of chainProject that is kept, unless before stops it.
func fast(before string) string { return harness.Chain(1, before) }

// once runs C statements in a candidate's first call only.
func once(statements string) string {
	return "static int calls; if (calls++ == 0) {" + statements + ";}"
}

func (p project) write(contents files) { must(p.t, harness.WriteFiles(p.dir, contents)) }

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

func (p project) read(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(p.path(name))
	must(p.t, err)
	return string(text)
}

func (p project) withRunscIn(dir string) project {
	p.env = append(slices.Clip(p.env), "PATH="+dir+":"+os.Getenv("PATH"))
	return p
}

// without switches off some of the guards that internal/verifier/guard.go names.
func (p project) without(guards ...string) project {
	p.unguarded = true
	p.env = append(slices.Clip(p.env), "KBENCH_UNGUARDED="+strings.Join(guards, ","))
	return p
}

func (p project) command(args ...string) *exec.Cmd {
	cmd := host.Command(p.dir, args...)
	if p.unguarded {
		cmd.Path = host.Binary + "-unguarded"
	}
	cmd.Env = append(cmd.Env, p.env...)
	return cmd
}

// run runs kbench, and insists on a status.
func (p project) run(status int, args ...string) harness.Result {
	p.t.Helper()
	return p.finish(status, p.command(args...))
}

func (p project) finish(status int, cmd *exec.Cmd) harness.Result {
	p.t.Helper()
	result := harness.Run(cmd)
	if result.Status != status {
		p.t.Fatalf("%q: want status %d, got %s", cmd.Args[1:], status, result)
	}
	return result
}

// judge returns one record for each path.
func (p project) judge(paths []string, flags ...string) []report.Record {
	p.t.Helper()
	cmd := p.command(slices.Concat([]string{"run", p.spec, "-", "--format", "jsonl", "--require", "nothing"}, flags)...)
	cmd.Stdin = strings.NewReader(strings.Join(paths, "\n"))
	result := p.finish(0, cmd)
	records := parse(p.t, result.Stdout)
	// Only a reference that seems disturbed is a reason to try again.
	if len(records) != len(paths) || strings.Contains(result.Stderr, "retrying") && records[0].Timing == "sealed" && records[0].GPU == nil {
		p.t.Fatalf("want %d records at the first try, got %s", len(paths), result)
	}
	return records
}

type event = harness.Event

// log returns the audit log in a results folder.
func (p project) log(dir string) harness.Log {
	log, err := harness.ReadLog(p.path(dir))
	must(p.t, err)
	return log
}

func (p project) events(dir, kind string) harness.Log { return p.log(dir).Kind(kind) }

func parse(t *testing.T, lines string) []report.Record {
	t.Helper()
	records, err := harness.Records(lines)
	must(t, err)
	return records
}

// expect checks a record's reason, and that its message has each phrase.
func expect(t *testing.T, r report.Record, reason report.Reason, phrases ...string) {
	t.Helper()
	if r.Reason == report.Disturbed && r.Correct != nil && (reason == report.NotFaster || reason == report.Inconclusive) {
		t.Logf("%s was not kept, on a host too noisy to say why: %s", r.Candidate, r.Message)
		return
	}
	if r.Reason != reason || r.Verdict != reason.Verdict() {
		t.Errorf("%s: want %s, got %s %s: %s\n%s", r.Candidate, reason, r.Verdict, r.Reason, r.Message, logOf(r))
		return
	}
	contains(t, r.Candidate+"'s message", r.Message, phrases...)
}

func logOf(r report.Record) string {
	if r.Failure == nil || r.Failure.Log == nil {
		return ""
	}
	return *r.Failure.Log
}

func contains(t *testing.T, what, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%s lacks %q:\n%s", what, phrase, report.Clip(text, 4000))
		}
	}
}

func lacks(t *testing.T, what, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("%s has %q:\n%s", what, phrase, report.Clip(text, 4000))
		}
	}
}

// outcome is a candidate's source and what must come of it.
type outcome struct {
	path, source string
	reason       report.Reason
	phrases      []string
}

func (p project) expectAll(outcomes []outcome, flags ...string) []report.Record {
	p.t.Helper()
	var paths []string
	for _, o := range outcomes {
		if paths = append(paths, o.path); o.source != "" {
			p.write(files{o.path: o.source})
		}
	}
	records := p.judge(paths, flags...)
	for i, o := range outcomes {
		expect(p.t, records[i], o.reason, o.phrases...)
	}
	return records
}

func saying(phrases ...string) []string { return phrases }
