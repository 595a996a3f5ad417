package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
)

func TestJobsFinishInAnyOrder(t *testing.T) {
	r := newRig(t, Options{})
	r.submit("ann", "hold-first")
	r.do("ann", "second", api.Done)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if job, err := r.Wait(ended, "ann", "hold-first"); err != nil || job.State != api.Running {
		t.Fatalf("a wait that ends early gave %+v, %v", job, err)
	}
	r.judge.let("hold-first")
	r.await("ann", "hold-first", api.Done)
}

func TestAnIDRunsOnce(t *testing.T) {
	r := newRig(t, Options{})
	var senders sync.WaitGroup
	for range 20 {
		senders.Go(func() {
			if _, err := r.send("ann", "hold"); err != nil {
				t.Error(err)
			}
		})
	}
	senders.Wait()
	expectConflict := func() {
		t.Helper()
		other := request("hold")
		other.Options.CheckOnly = true
		if _, err := r.Submit(t.Context(), "ann", "hold", other); !errors.Is(err, ErrConflict) {
			t.Errorf("other content gave %v", err)
		}
	}
	expectConflict()
	r.judge.let("hold")
	r.await("ann", "hold", api.Done)
	expectConflict()
	same := request("hold")
	same.Mode = api.Evaluate
	if job, err := r.Submit(t.Context(), "ann", "hold", same); err != nil || job.Record == nil || r.judge.calls.Load() != 1 {
		t.Errorf("got %+v, %v after %d calls", job, err, r.judge.calls.Load())
	}
}

func TestCallersHaveTheirOwnIDs(t *testing.T) {
	r := newRig(t, Options{})
	r.submit("ann", "hold")
	r.do("ann", "done", api.Done)
	for _, id := range []string{"hold", "done"} {
		_, getErr := r.Get("bob", id)
		_, waitErr := r.Wait(t.Context(), "bob", id)
		_, cancelErr := r.Cancel("bob", id)
		if !errors.Is(getErr, ErrUnknown) || !errors.Is(waitErr, ErrUnknown) || !errors.Is(cancelErr, ErrUnknown) {
			t.Errorf("another caller's %s: %v, %v, %v", id, getErr, waitErr, cancelErr)
		}
		_, err := r.Submit(t.Context(), "bob", id, request("wrong"))
		must(t, err)
		r.await("bob", id, api.Done)
	}
	r.judge.let("hold")
	for _, id := range []string{"hold", "done"} {
		if got := r.await("ann", id, api.Done).Record.Message; got != "for ann" {
			t.Errorf("%s has the message %q", id, got)
		}
	}
}

func TestOnlyTheHostsFaultsRunAgain(t *testing.T) {
	for name, want := range map[string]struct {
		state api.State
		cause string
		calls int64
	}{
		"keep": {api.Done, "", 1}, "wrong": {api.Done, "", 1}, "built": {api.Done, "", 1}, "usage": {api.Failed, api.ByRequest, 1},
		"disturbed": {api.Done, "", 2}, "host": {api.Failed, api.ByHost, 2}, "panic": {api.Failed, api.ByHost, 2},
	} {
		r := newRig(t, Options{})
		r.do("ann", name, want.state)
		job := r.do("ann", name, want.state)
		if calls := r.judge.calls.Load(); calls != want.calls || job.Error != nil && job.Error.Cause != want.cause || r.archive.kept.total.jobs != 1 {
			t.Errorf("%s: %d calls, %d kept, %+v", name, calls, r.archive.kept.total.jobs, job.Error)
		}
	}
}

func TestCancelling(t *testing.T) {
	r := newRig(t, Options{Limits: Limits{Running: 1}})
	r.submit("ann", "hold-running", "hold-queued", "hold-last")
	r.judge.expectStart(t, "ann hold-running")
	for _, id := range []string{"hold-queued", "hold-running", "hold-running"} {
		if job, err := r.Cancel("ann", id); err != nil || job.State != api.Cancelled || job.Record != nil {
			t.Fatalf("%s: %+v, %v", id, job, err)
		}
	}
	r.judge.expectStart(t, "ann hold-last")
	r.judge.let("hold-last")
	r.await("ann", "hold-last", api.Done)
	if job, _ := r.Cancel("ann", "hold-last"); job.Record == nil {
		t.Errorf("cancelling a finished job lost its record: %+v", job)
	}
	r.judge.let("hold-running")
	r.do("ann", "hold-running", api.Done)
}

func TestAFloodDoesNotDelayAnotherCaller(t *testing.T) {
	r := newRig(t, Options{Limits: Limits{Running: 4}})
	for i := range 1000 {
		r.submit("flood", fmt.Sprint("hold-", i))
	}
	r.do("ann", "one", api.Done) // although none of the flood's has finished
	if s := r.Status(); s.Running != 4 || s.Queued != 996 {
		t.Fatalf("%+v", s)
	}
	for range 4 {
		r.judge.expectStart(t, "")
	}
	// Places that come free go to the second caller, until each has half.
	r.submit("bob", "hold-b0", "hold-b1", "hold-b2")
	r.judge.expectStart(t, "bob hold-b0")
	r.judge.let("hold-0")
	r.judge.let("hold-1")
	r.judge.expectStart(t, "bob hold-b1")
	r.judge.let("hold-2")
	r.judge.expectStart(t, "flood hold-4")
}

func TestManyCallersTakeTurns(t *testing.T) {
	r := newRig(t, Options{Limits: Limits{Running: 1}})
	for _, caller := range []string{"a", "b", "c"} {
		r.submit(caller, "hold-"+caller+"1", "hold-"+caller+"2")
	}
	r.judge.expectStart(t, "")
	r.judge.expectStart(t, "")
	if s := r.Status(); s.Running != 2 {
		t.Fatalf("%+v", s)
	}
	r.judge.let("hold-a1")
	r.judge.expectStart(t, "c hold-c1")
	r.judge.let("hold-c1")
	r.judge.expectStart(t, "a hold-a2")
}

func TestAFullQueue(t *testing.T) {
	r := newRig(t, Options{Limits: Limits{Queued: 2, QueuedBytes: 1000}})
	r.submit("ann", "hold-1", "hold-2", "hold-2")
	if _, err := r.send("ann", "third"); !errors.Is(err, ErrFull) || fault.IsUsage(err) {
		t.Errorf("past the number: %v", err)
	}
	large := request("large")
	large.Candidate.Source.Data = make([]byte, 1000)
	if _, err := r.Submit(t.Context(), "bob", "large", large); !errors.Is(err, ErrFull) {
		t.Errorf("past the size: %v", err)
	}
	for i := range fullCallers - 1 {
		r.submit(fmt.Sprint(i), "hold-3", "hold-4")
	}
	if _, err := r.send("bob", "one"); !errors.Is(err, ErrFull) {
		t.Errorf("past the number for all callers: %v", err)
	}
	r.judge.let("hold-1")
	r.await("ann", "hold-1", api.Done)
	r.submit("ann", "third")
}

func TestBadIDsAndModes(t *testing.T) {
	r := newRig(t, Options{})
	for _, id := range []string{"", "a\nb", "a\x00", "\xff", strings.Repeat("a", 257)} {
		if _, err := r.send("ann", id); !fault.IsUsage(err) {
			t.Errorf("the id %q gave %v", id, err)
		}
	}
	if _, err := r.Submit(t.Context(), "ann", "id", api.Request{Mode: "exec"}); !fault.IsUsage(err) {
		t.Errorf("an unknown mode gave %v", err)
	}
	for _, id := range []string{"../../x", "..", "é 問題", strings.Repeat("a", 256)} {
		r.do("ann", id, api.Done)
	}
}

func TestDrainFinishesWhatWasAccepted(t *testing.T) {
	r := newRig(t, Options{Limits: Limits{Running: 1}})
	r.submit("ann", "hold", "queued")
	drained := r.Drain()
	if _, err := r.send("ann", "late"); !errors.Is(err, ErrDraining) {
		t.Errorf("a new job gave %v", err)
	}
	r.submit("ann", "queued") // joining is still allowed
	select {
	case <-drained:
		t.Fatal("drained with jobs unfinished")
	default:
	}
	r.judge.let("hold")
	<-drained
	r.await("ann", "queued", api.Done)
}

func TestTheLargestHolderLosesItsOldestAnswers(t *testing.T) {
	for name, limits := range map[string]Limits{"number": {Kept: 10}, "size": {KeptBytes: 8000}} {
		r := newRig(t, Options{Limits: limits})
		r.do("ann", "early", api.Done)
		for i := range 30 {
			r.do("flood", fmt.Sprint(i), api.Done)
		}
		r.await("ann", "early", api.Done)
		r.await("flood", "29", api.Done)
		left, err := os.ReadDir(r.archive.folder.root.Name())
		if _, oldest := r.Get("flood", "0"); !errors.Is(oldest, ErrUnknown) || len(left) > 12 || err != nil {
			t.Errorf("by %s: the oldest gives %v, and %d files are left: %v", name, oldest, len(left), err)
		}
	}
}

func TestFinishedJobsLeaveMemory(t *testing.T) {
	r := newRig(t, Options{})
	heapAfter := func(from, to int) int64 {
		for i := from; i < to; i++ {
			r.do(fmt.Sprint("caller", i%7), fmt.Sprint(i), api.Done)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only ages what is pooled
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, after := heapAfter(0, 100), heapAfter(100, 600)
	if each := (after - before) / 500; each > 150 {
		t.Errorf("each finished job holds %d bytes", each)
	}
}
