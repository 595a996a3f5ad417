package run

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/spare"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/store"
	"github.com/kbench-dev/kbench/test/fake"
)

var (
	small = fake.Machine{CPUs: 2, Memory: 64 << 30} // builds and timings take turns
	large = fake.Machine{CPUs: 8, Memory: 64 << 30}
)

const (
	cKeys     = "language: c\nentry: k\nargs: [{name: y, out: float32, shape: [n]}]\ncases: [{n: 4}]\n"
	torchKeys = "language: torch\n"
	gpuKeys   = "language: cuda\nentry: k\nargs: [{name: y, out: float32, shape: [n]}]\ncases: [{n: 4}]\n"
)

// rig is a real Service, with real leases, cache and arenas, on a fake sandbox. It is also that service's host.
type rig struct {
	*fake.Sandbox
	t       *testing.T
	service *Service
	leases  *lease.Broker
	options Options

	log                bytes.Buffer // guarded by options.Progress
	entered, recovered atomic.Int64
}

func newRig(t *testing.T, machine fake.Machine, change ...func(*Options)) *rig {
	t.Parallel()
	return newSerialRig(t, machine, change...)
}

// newSerialRig is for a test that must have the process to itself.
func newSerialRig(t *testing.T, machine fake.Machine, change ...func(*Options)) *rig {
	r := &rig{Sandbox: fake.NewSandbox(t), t: t}
	r.options = Options{CacheDir: t.TempDir(), CacheSize: 1 << 30, Version: "test", Progress: report.NewProgress(&r.log, 0, false)}
	for _, f := range change {
		f(&r.options)
	}
	cores, _ := machine.Cores()
	r.leases = lease.NewBroker(lease.Queue(t.TempDir()), lease.Threads(cores), r.options.Progress.Status)
	r.service = newService(r.options, r, machine)
	t.Cleanup(func() {
		r.service.Close()
		if queue, _ := r.leases.List(context.Background()); len(queue) > 0 || len(r.service.schedule.places) > 0 {
			t.Errorf("left behind: the leases %v, and %d places", queue, len(r.service.schedule.places))
		}
	})
	return r
}

func (r *rig) Leases() *lease.Broker  { return r.leases }
func (r *rig) KeepOn(cpus []int)      { r.leases.SetUntimed(cpus) }
func (r *rig) UseSpares(*spare.Stock) {}
func (r *rig) Close()                 {}

func (r *rig) Recover(context.Context) error {
	r.recovered.Add(1)
	return nil
}

func (r *rig) enter(context.Context, environment.Terms) (scope, error) {
	r.entered.Add(1)
	return scope{builds: r.Sandbox, workers: r.Sandbox, view: fake.View{}}, nil
}

func (r *rig) versions(context.Context, ...string) map[string]string { return map[string]string{} }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// batch writes a spec whose reference's code is "reference NAME", and a candidate for each code.
func (r *rig) batch(name, keys string, codes ...string) Batch {
	r.t.Helper()
	dir := r.t.TempDir()
	write := func(file, text string) string {
		path := filepath.Join(dir, file)
		r.must(os.WriteFile(path, []byte(text), 0o644))
		return path
	}
	write("reference", "reference "+name)
	s, err := spec.Load(write(spec.FileName, "version: 1\nreference: reference\nname: "+name+"\n"+keys), builtin.Languages)
	r.must(err)
	var paths []string
	for i, code := range codes {
		paths = append(paths, write(fmt.Sprint(i, "-", code, ".src"), code))
	}
	return Batch{Spec: s, Paths: slices.Values(paths), Names: paths}
}

func collect(records *[]report.Record) func(report.Record) error {
	return func(r report.Record) error {
		*records = append(*records, r)
		return nil
	}
}

// evaluate insists on a record for each candidate, in their order.
func (r *rig) evaluate(b Batch) (records []report.Record) {
	r.t.Helper()
	r.must(r.service.Evaluate(r.t.Context(), b, Output{Emit: collect(&records)}))
	if got := candidatesOf(records); !slices.Equal(got, b.Names) {
		r.t.Fatalf("got records for %v, want %v", got, b.Names)
	}
	return records
}

func candidatesOf(records []report.Record) (paths []string) {
	for _, r := range records {
		paths = append(paths, r.Candidate)
	}
	return paths
}

// store opens a results folder, and returns how to read what is in it.
func (r *rig) store(dir string) (s *store.Store, stored func() []report.Record) {
	s, err := store.Open(dir, true)
	r.must(err)
	closeOnce := sync.OnceValue(s.Close)
	r.t.Cleanup(func() { r.must(closeOnce()) })
	return s, func() (records []report.Record) {
		r.must(closeOnce())
		r.must(store.Each(dir, func(record report.Record) { records = append(records, record) }))
		return records
	}
}

func (r *rig) progress() (text string) {
	_ = r.options.Progress.Aside(func() error {
		text = r.log.String()
		return nil
	})
	return text
}

// await may be called from a hook. Its deadline only keeps a failure from hanging.
func (r *rig) await(what string, happened func() bool) {
	for deadline := time.Now().Add(20 * time.Second); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Errorf("still waiting for %s:\n%s", what, r.progress())
			return
		}
	}
}

func expect(t *testing.T, r report.Record, reason report.Reason, phrases ...string) {
	t.Helper()
	if r.Reason != reason || r.Verdict != reason.Verdict() {
		t.Errorf("%s: want %s, got %s %s: %s", filepath.Base(r.Candidate), reason, r.Verdict, r.Reason, r.Message)
	}
	contains(t, r.Message, phrases...)
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in %q", phrase, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func numbered(n int) (codes []string) {
	for i := range n {
		codes = append(codes, fmt.Sprint("candidate ", i))
	}
	return codes
}
