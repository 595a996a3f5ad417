package intake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/fake"
)

// holdTests keeps each test of a spec waiting until the returned function is called.
func (r *rig) holdTests() (letGo func()) {
	free := make(chan struct{})
	r.OnSelfTest = func(ctx context.Context, _ *fake.Task) error {
		select {
		case <-free:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return func() { close(free) }
}

func TestFirstRequestsShareOneLoadThatOutlivesTheFirst(t *testing.T) {
	r := newRig(t)
	letGo := r.holdTests()
	ctx, cancel := context.WithCancel(t.Context())
	first := r.start(ctx, request("a", cKeys))
	r.await("the test", func() bool { return len(r.Did("test")) == 1 })
	var others []func() error
	for range 8 {
		others = append(others, r.start(t.Context(), request("a", cKeys)))
	}
	r.await("the others", func() bool { return r.users() == 9 })
	cancel()
	if err := first(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	letGo()
	for _, wait := range others {
		r.must(wait())
	}
	r.judge("ann", request("a", cKeys))
	equal(t, "tests", r.Did("test"), "reference a")
}

func TestALoadThatNobodyWaitsForEnds(t *testing.T) {
	r := newRig(t)
	r.holdTests()
	ctx, cancel := context.WithCancel(t.Context())
	wait := r.start(ctx, request("a", cKeys))
	r.await("the test", func() bool { return len(r.Did("test")) == 1 })
	cancel()
	_ = wait()
	r.await("its removal", func() bool { return len(r.onDisk()) == 0 && r.Verifiers() == 0 })
}

func TestAnyChangeMakesAnotherProblem(t *testing.T) {
	r := newRig(t)
	twoCases := strings.Replace(cKeys, "{n: 4}", "{n: 4}, {n: 8}", 1)
	for i, change := range []func(*api.Request){
		func(*api.Request) {},
		func(q *api.Request) { q.Files["demo/a.h"] = text("one") },
		func(q *api.Request) { q.Files["demo/a.h"] = text("two") },
		func(q *api.Request) { q.Files["demo/a.h"] = api.File{Data: []byte("two"), Executable: true} },
		func(q *api.Request) { q.Files["demo/b.h"] = text("two") },
		func(q *api.Request) { q.Options.Cases = "1" },
		func(q *api.Request) { q.Options.Device = "cpu" },
		func(q *api.Request) { q.Options.Runtime = "runsc" },
		func(q *api.Request) { q.Options.Policy = "strict" },
	} {
		sent := request("a", twoCases)
		change(&sent)
		if r.judge("ann", sent); len(r.Did("test")) != i+1 {
			t.Fatalf("change %d was not noticed", i)
		}
	}
}

func TestCallersShareNoProblemBuildOrHeader(t *testing.T) {
	r := newRig(t)
	var mu sync.Mutex
	families := map[string]bool{}
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		mu.Lock()
		defer mu.Unlock()
		for _, entry := range b.Task.Env {
			if strings.HasPrefix(entry, "KBENCH_HEADERS=") {
				families[entry] = true
			}
		}
		return problem.Outcome{}, nil
	}
	sent := request("a", torchKeys)
	ann, again, bob := r.judge("ann", sent).Record, r.judge("ann", sent).Record, r.judge("bob", sent).Record
	if ann.Cached || !again.Cached || bob.Cached || ann.Batch == bob.Batch || ann.Fingerprint != bob.Fingerprint {
		t.Errorf("ann %+v\nagain %+v\nbob %+v", ann, again, bob)
	}
	builds := slices.DeleteFunc(r.Did("build"), func(code string) bool { return code != "reference a" })
	if len(builds) != 2 || len(r.Did("test")) != 2 || len(families) != 2 {
		t.Errorf("the reference had the builds %q and the tests %q, and the headers were %v", builds, r.Did("test"), families)
	}
}

func TestTheLeastRecentlyUsedProblemsGo(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxProblems = 2 })
	stay := func(codes ...string) {
		t.Helper()
		r.await(fmt.Sprint("only ", codes), func() bool { return slices.Equal(r.onDisk(), codes) && r.Verifiers() == len(codes) })
	}
	for _, name := range []string{"a", "b", "a", "c", "a"} {
		r.judge("ann", request(name, cKeys))
	}
	stay("reference a", "reference c")
	r.judge("ann", request("b", cKeys))
	equal(t, "tests", r.Did("test"), "reference a", "reference b", "reference c", "reference b")
	stay("reference a", "reference b")

	r.problems.isShortOfMemory = func() bool { return true }
	for range 2 {
		r.judge("ann", request("a", cKeys))
		stay("reference a")
	}
}

func TestProblemsInUseOutlastTheBounds(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxProblems = 1 })
	var all []func() error
	for i := range 24 {
		all = append(all, r.start(t.Context(), request(fmt.Sprint(i%6), cKeys)))
	}
	for _, wait := range all {
		r.must(wait())
	}
	r.await("one problem", func() bool { return len(r.onDisk()) == 1 && r.Verifiers() == 1 })
}

func TestKeptProblemsAreBoundedInBytesToo(t *testing.T) {
	ps := &problems{most: 10, now: time.Now, isShortOfMemory: func() bool { return false }}
	defer ps.close()
	for i := range byte(3) {
		l := ps.acquire(t.Context(), [32]byte{i}, func(context.Context, *loaded) error { return nil })
		<-l.planned
		l.bytes, l.tested = maxKeptBytes/2, true
		ps.release(l)
	}
	if len(ps.kept) != 2 || ps.kept[0].key[0] != 1 {
		t.Errorf("kept %d", len(ps.kept))
	}
}

func TestAHostsFailureIsNotRemembered(t *testing.T) {
	r := newRig(t)
	var failing atomic.Bool
	r.OnCreate = func(task *fake.Task) error {
		if failing.Load() {
			return errors.New("containerd is away")
		}
		return inspect(task)
	}
	fails := func(sent api.Request) {
		t.Helper()
		if _, err := r.Judge(t.Context(), "ann", sent); err == nil || fault.IsUsage(err) || api.ReasonOf(err) != "" {
			t.Errorf("got %v", err)
		}
	}
	r.enterErr = errors.New("the image cannot be pulled")
	fails(request("a", cKeys))
	r.enterErr = nil
	failing.Store(true)
	fails(request("a", cKeys))
	fails(request("a", torchKeys))
	failing.Store(false)
	for _, keys := range []string{cKeys, torchKeys} {
		if got := r.judge("ann", request("a", keys)).Record; got.Reason != report.Faster {
			t.Errorf("got %+v", got)
		}
	}
}

func TestASpecsOwnFailureIsRememberedForAWhile(t *testing.T) {
	r := newRig(t)
	r.OnSelfTest = func(context.Context, *fake.Task) error {
		return fake.Finding(problem.Reference, report.SpecRefused, "zeros would pass")
	}
	isRefused := func() {
		t.Helper()
		if _, err := r.Judge(t.Context(), "ann", request("a", cKeys)); !fault.IsUsage(err) || api.ReasonOf(err) != report.SpecRefused {
			t.Errorf("got %v", err)
		}
	}
	isRefused()
	isRefused()
	equal(t, "tests", r.Did("test"), "reference a")
	r.problems.now = func() time.Time { return time.Now().Add(2 * failureMemory) }
	isRefused()
	equal(t, "tests", r.Did("test"), "reference a", "reference a")
}
