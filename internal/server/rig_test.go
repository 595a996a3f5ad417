package server

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

const patience = 20 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeJudge does what a candidate's name starts with. One that starts with "hold" waits for its gate.
type fakeJudge struct {
	calls   atomic.Int64
	started chan string // the names of those that are held, with their callers
	gates   sync.Map
}

func newJudge() *fakeJudge { return &fakeJudge{started: make(chan string, 4096)} }

func (f *fakeJudge) gate(name string) chan struct{} {
	gate, _ := f.gates.LoadOrStore(name, make(chan struct{}))
	return gate.(chan struct{})
}

func (f *fakeJudge) let(name string) { close(f.gate(name)) }

func (f *fakeJudge) Judge(ctx context.Context, caller string, r api.Request) (api.Outcome, error) {
	f.calls.Add(1)
	if r.Mode == api.Describe {
		policy := struct{ Zebra, Apple int64 }{1 << 60, 2}
		return api.Outcome{Run: &report.Run{Spec: "sum", Policy: policy}, Notes: []string{"a note"}}, nil
	}
	name, took := r.Candidate.Name, int64(time.Second)
	record := &report.Record{
		Schema: report.Schema, Spec: "sum", SpecSHA256: string(r.Files["kbench.yaml"].Data), Candidate: name, Stages: report.Stages{Build: &took},
	}
	record.Conclude(report.Faster, "for "+caller)
	switch word, _, _ := strings.Cut(name, "-"); word {
	case "hold":
		f.started <- caller + " " + name
		select {
		case <-f.gate(name):
		case <-ctx.Done():
			record.Conclude(report.SandboxFailed, "interrupted")
		}
	case "wrong":
		record.Conclude(report.WrongOutput, "wrong")
	case "disturbed":
		record.Conclude(report.Disturbed, "noisy")
	case "built":
		record.Verdict, record.Reason = "", ""
	case "usage":
		return api.Outcome{}, fault.Usage("mend the spec", "bad spec")
	case "host":
		return api.Outcome{}, fault.Host("mend the host", "no runc")
	case "panic":
		panic("a bug")
	}
	return api.Outcome{Record: record}, nil
}

func (f *fakeJudge) expectStart(t *testing.T, want string) {
	t.Helper()
	select {
	case got := <-f.started:
		if want != "" && got != want {
			t.Fatalf("%q started, want %q", got, want)
		}
	case <-time.After(patience):
		t.Fatalf("%q did not start", want)
	}
}

func request(name string) api.Request {
	return api.Request{
		Files:     api.Files{"kbench.yaml": {Data: []byte("version: 1")}},
		Candidate: &api.Candidate{Name: name, Source: &api.File{Data: []byte("int f;")}},
	}
}

// rig is a queue with a fakeJudge. A job's id is its candidate's name.
type rig struct {
	*Queue
	t     *testing.T
	judge *fakeJudge
	close func()

	warningsMu sync.Mutex
	warnings   strings.Builder
}

func newRig(t *testing.T, o Options) *rig {
	t.Helper()
	r := &rig{t: t, judge: newJudge()}
	if o.Out == "" && o.Scratch == "" {
		o.Scratch = t.TempDir()
	}
	o.Warn = func(format string, args ...any) {
		r.warningsMu.Lock()
		defer r.warningsMu.Unlock()
		fmt.Fprintf(&r.warnings, format+"\n", args...)
	}
	var err error
	r.Queue, err = OpenQueue(r.judge, o)
	must(t, err)
	r.close = sync.OnceFunc(func() { must(t, r.Close()) })
	t.Cleanup(r.close)
	return r
}

func (r *rig) warned(phrase string) bool {
	r.warningsMu.Lock()
	defer r.warningsMu.Unlock()
	return strings.Contains(r.warnings.String(), phrase)
}

func (r *rig) send(caller, name string) (api.Job, error) {
	return r.Submit(r.t.Context(), caller, name, request(name))
}

func (r *rig) submit(caller string, names ...string) {
	r.t.Helper()
	for _, name := range names {
		_, err := r.send(caller, name)
		must(r.t, err)
	}
}

func (r *rig) await(caller, id string, want api.State) api.Job {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	job, err := r.Wait(ctx, caller, id)
	if err != nil || job.State != want {
		r.t.Fatalf("%s of %s: want %s, got %+v, %v", id, caller, want, job, err)
	}
	return job
}

func (r *rig) do(caller, name string, want api.State) api.Job {
	r.t.Helper()
	r.submit(caller, name)
	return r.await(caller, name, want)
}
