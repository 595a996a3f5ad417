package intake

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language/cabi/prototype"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/test/fake"
)

const (
	cKeys     = "language: c\nentry: k\nargs: [{name: y, out: float32, shape: [n]}]\ncases: [{n: 4}]\nwindow_data: 1MiB\n"
	torchKeys = "language: torch\nwindow_data: 1MiB\n"
)

// rig is a real Intake and Service, with real leases and cache, on a fake sandbox.
type rig struct {
	*fake.Sandbox
	*Intake
	t *testing.T

	mu       sync.Mutex
	terms    []environment.Terms // of each spec that got as far as the host
	enterErr error
}

func newRig(t *testing.T, change ...func(*Options)) *rig {
	t.Parallel()
	r := &rig{Sandbox: fake.NewSandbox(t), t: t}
	r.OnCreate = inspect
	o := Options{Run: run.Options{CacheDir: t.TempDir(), CacheSize: 1 << 30, Version: "test", Progress: report.NewProgress(io.Discard, 0, true)}}
	for _, f := range change {
		f(&o)
	}
	machine := fake.Machine{CPUs: 8, Memory: 256 << 30}.WithGPUs(1)
	cores, _ := machine.Cores()
	broker := lease.NewBroker(lease.Queue(t.TempDir()), lease.Threads(cores), o.Run.Progress.Status)
	var err error
	r.Intake, err = open(o, func(o run.Options) (*run.Service, error) {
		return run.OpenOn(o, run.Substitute{Builds: r.Sandbox, Workers: r.Sandbox, View: fake.View{}, Machine: machine, Broker: broker, OnEnter: r.enter}), nil
	})
	r.must(err)
	r.problems.isShortOfMemory = func() bool { return false }
	t.Cleanup(func() {
		r.Close() // after which the sandbox fails the test if a task or a folder is left
		if queue, _ := broker.List(context.Background()); len(queue) > 0 {
			t.Errorf("left behind: the leases %v", queue)
		}
	})
	return r
}

func isInspection(t *fake.Task) bool { return slices.Contains(t.Spec.Args, prototype.Command) }

// inspect plays the task that reads prototypes.
func inspect(t *fake.Task) error {
	if !isInspection(t) {
		return nil
	}
	defer t.End(problem.Outcome{})
	return prototype.Serve(t.Spec.Args[2:], t.Spec.Stdin, t.Spec.Stdout)
}

func (r *rig) enter(t environment.Terms) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.Request.Path == "" {
		return nil
	}
	r.terms = append(r.terms, t)
	return r.enterErr
}

func (r *rig) lastTerms() environment.Terms {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.terms[len(r.terms)-1]
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func text(data string) api.File { return api.File{Data: []byte(data)} }

// request has a spec in the folder demo, whose reference's code is "reference NAME". Keys replace those of the same name.
func request(name, keys string, more ...api.Files) api.Request {
	if !strings.Contains("\n"+keys, "\nreference:") {
		keys += "\nreference: reference"
	}
	sent := api.Files{"demo/kbench.yaml": text("version: 1\n" + keys + "\n"), "demo/reference": text("reference " + name)}
	for _, others := range more {
		maps.Copy(sent, others)
	}
	return api.Request{Spec: "demo/kbench.yaml", Files: sent, Candidate: &api.Candidate{Name: "tries/one.c", Source: new(text("candidate"))}}
}

func inMode(mode api.Mode, r api.Request) api.Request {
	if r.Mode = mode; mode == api.Check || mode == api.Describe {
		r.Candidate = nil
	}
	return r
}

func (r *rig) judge(caller string, request api.Request) api.Outcome {
	r.t.Helper()
	outcome, err := r.Judge(r.t.Context(), caller, request)
	r.must(err)
	return outcome
}

// refused insists on an error that is the request's fault, and returns it with its hint.
func (r *rig) refused(request api.Request, phrases ...string) string {
	r.t.Helper()
	_, err := r.Judge(r.t.Context(), "ann", request)
	if !fault.IsUsage(err) || fault.Hint(err) == "" {
		r.t.Errorf("want a refusal with a hint and %q, got %v", phrases, err)
		return ""
	}
	said := fault.Describe(err)
	contains(r.t, said, phrases...)
	r.namesNoFolder(said)
	return said
}

func (r *rig) namesNoFolder(said string) {
	r.t.Helper()
	if dir := r.folders.dir; dir != "" && strings.Contains(said, dir) {
		r.t.Errorf("the server's folder shows in %q", said)
	}
}

// onDisk lists the code of the references that have a folder, and of the candidates.
func (r *rig) onDisk() (codes []string) {
	_ = filepath.WalkDir(r.folders.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (entry.Name() == "reference" || entry.Name() == candidateEntry) {
			code, _ := os.ReadFile(path) // it may be going
			codes = append(codes, string(code))
		}
		return nil
	})
	slices.Sort(codes)
	return codes
}

// await may be called from a hook. Its deadline only keeps a failure from hanging.
func (r *rig) await(what string, happened func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Errorf("still waiting for %s", what)
			return
		}
	}
}

// start judges in the background.
func (r *rig) start(ctx context.Context, request api.Request) (wait func() error) {
	done := make(chan error, 1)
	go func() {
		_, err := r.Judge(ctx, "ann", request)
		done <- err
	}()
	return func() error { return <-done }
}

// users counts the jobs that have a problem.
func (r *rig) users() (n int) {
	r.problems.mu.Lock()
	defer r.problems.mu.Unlock()
	for _, l := range r.problems.kept {
		n += l.users
	}
	return n
}

func writePolicy(t *testing.T, keys string) string {
	dir := t.TempDir()
	if err := (files.Set{"policy.yaml": {Data: []byte("version: 1\n" + keys)}}).Write(dir, os.Geteuid()); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "policy.yaml")
}

func newToolchain(t *testing.T) string {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in %q", phrase, text)
		}
	}
}

func equal[T cmp.Ordered](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
