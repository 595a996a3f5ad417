package server

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/store"
)

func expectReport(t *testing.T, path string, want ...string) {
	t.Helper()
	merged, err := store.Merge([]string{path}, false)
	must(t, err)
	var got []string
	for _, r := range merged.Records {
		got = append(got, r.Candidate)
	}
	if slices.Sort(got); !slices.Equal(got, want) || len(merged.Gaps) > 0 {
		t.Errorf("the report has %q and the gaps %q, want %q", got, merged.Gaps, want)
	}
}

func TestARestartKeepsAnswersAndRunsTheRest(t *testing.T) {
	o := Options{Out: t.TempDir(), Limits: Limits{Running: 1}}
	r := newRig(t, o)
	r.do("ann", "done", api.Done)
	r.do("ann", "built", api.Done)
	r.submit("ann", "hold-1", "hold-cancelled", "hold-2", "hold-3")
	_, err := r.Cancel("ann", "hold-cancelled")
	must(t, err)
	r.judge.expectStart(t, "ann hold-1")
	if _, err := OpenQueue(r.judge, o); !fault.IsUsage(err) {
		t.Errorf("a second server on the folder: %v", err)
	}
	r.close()
	if _, err := r.Wait(t.Context(), "ann", "hold-1"); !errors.Is(err, ErrDraining) {
		t.Errorf("a wait on a closed queue: %v", err)
	}

	r = newRig(t, o)
	r.do("ann", "done", api.Done)
	r.await("ann", "hold-cancelled", api.Cancelled)
	if _, err := r.Submit(t.Context(), "ann", "hold-3", request("other")); !errors.Is(err, ErrConflict) {
		t.Errorf("other content: %v", err)
	}
	for _, name := range []string{"hold-1", "hold-2", "hold-3"} {
		r.judge.expectStart(t, "ann "+name)
		r.judge.let(name)
		r.await("ann", name, api.Done)
	}
	if calls := r.judge.calls.Load(); calls != 3 {
		t.Errorf("%d jobs ran", calls)
	}
	expectReport(t, o.Out, "done", "hold-1", "hold-2", "hold-3")
}

func TestACrashWhileFinishingStoresTheRecordOnce(t *testing.T) {
	for name, keep := range map[string]func(line int) int{
		"before the record": func(int) int { return 0 }, "within it": func(line int) int { return line / 2 },
		"before its newline": func(line int) int { return line - 1 }, "after it": func(line int) int { return line },
	} {
		t.Run(name, func(t *testing.T) {
			o := Options{Out: t.TempDir()}
			r := newRig(t, o)
			r.do("ann", "earlier", api.Done)
			r.submit("ann", "hold")
			requestFile := filepath.Join(r.archive.history.JobsDir(), keyOf("ann", "hold").String()+requestSuffix)
			stored, err := os.ReadFile(requestFile)
			must(t, err)
			r.judge.let("hold")
			r.await("ann", "hold", api.Done)
			r.close()

			results := filepath.Join(o.Out, store.ResultsFile)
			text, err := os.ReadFile(results)
			must(t, err)
			first, last, _ := strings.Cut(string(text), "\n")
			must(t, os.Truncate(results, int64(len(first)+1+keep(len(last)))))
			must(t, os.WriteFile(requestFile, stored, 0o600))
			must(t, os.WriteFile(requestFile+partialSuffix, stored[:9], 0o600))

			r = newRig(t, o)
			r.await("ann", "hold", api.Done)
			mended, _ := os.ReadFile(results)
			left, _ := filepath.Glob(requestFile + "*")
			if string(mended) != string(text) || len(left) > 0 || r.judge.calls.Load() > 0 {
				t.Errorf("%d jobs ran, %q are left, and the results are:\n%s", r.judge.calls.Load(), left, mended)
			}
		})
	}
}

func TestNoRecordSupersedesAnother(t *testing.T) {
	o := Options{Out: t.TempDir(), Limits: Limits{Kept: 1}}
	r := newRig(t, o)
	for _, version := range []string{"one", "two", "one again"} {
		sent := request("same.c")
		sent.Files["kbench.yaml"] = api.File{Data: []byte(version[:3])}
		_, err := r.Submit(t.Context(), "ann", version, sent)
		must(t, err)
		r.await("ann", version, api.Done)
	}
	results, moved := filepath.Join(o.Out, store.ResultsFile), filepath.Join(o.Out, "monday.jsonl")
	expectReport(t, o.Out, "same.c", "same.c", "same.c")
	must(t, os.Rename(results, moved))
	r.do("bob", "later", api.Done)
	expectReport(t, moved, "same.c", "same.c", "same.c")
	expectReport(t, results, "later")

	text, _ := os.ReadFile(results)
	var origin struct{ Caller, Job string }
	must(t, json.Unmarshal(text, &origin))
	if info, _ := os.Stat(results); info.Mode().Perm() != 0o600 || origin.Caller != "bob" || origin.Job != "later" {
		t.Errorf("the results have the mode %s and come from %+v", info.Mode(), origin)
	}
}

func TestServersAndRunsDoNotShareAFolder(t *testing.T) {
	served, run := t.TempDir(), t.TempDir()
	newRig(t, Options{Out: served}).close()
	if _, err := store.Open(served, true); !fault.IsUsage(err) {
		t.Errorf("a run in a server's folder: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(run, store.ResultsFile), []byte("{}"), 0o644))
	if _, err := OpenQueue(newJudge(), Options{Out: run}); !fault.IsUsage(err) {
		t.Errorf("a server in a run's folder: %v", err)
	}
}

func TestADamagedFileStopsNothing(t *testing.T) {
	o := Options{Out: t.TempDir()}
	r := newRig(t, o)
	r.do("ann", "done", api.Done)
	r.close()
	must(t, os.Truncate(filepath.Join(r.archive.history.JobsDir(), keyOf("ann", "done").String()+answerSuffix), 10))
	r = newRig(t, o)
	if r.do("ann", "done", api.Done); !r.warned("damaged") {
		t.Error("the owner was not told")
	}
}

func TestAFailingDiskIsTheHostsFault(t *testing.T) {
	r := newRig(t, Options{Out: t.TempDir()})
	block := func(id, suffix string) string { // a file cannot be written where a folder is
		path := filepath.Join(r.archive.history.JobsDir(), keyOf("ann", id).String()+suffix+partialSuffix)
		must(t, os.Mkdir(path, 0o700))
		return path
	}
	block("refused", requestSuffix)
	if _, err := r.send("ann", "refused"); StatusOf(err) != 503 || r.Status().Callers != 0 {
		t.Errorf("a request that cannot be stored: %v, %+v", err, r.Status())
	}
	blocked := block("unstored", answerSuffix)
	if job := r.do("ann", "unstored", api.Failed); job.Error.Cause != api.ByHost || !r.warned("is a directory") {
		t.Errorf("an answer that cannot be stored: %+v", job.Error)
	}
	r.await("ann", "unstored", api.Failed)
	must(t, os.Remove(blocked))
	r.do("ann", "unstored", api.Done)
}

func TestTemporaryFoldersAreRemoved(t *testing.T) {
	o := Options{Scratch: t.TempDir()}
	must(t, os.MkdirAll(filepath.Join(o.Scratch, temporaryPrefix+"killed", "file"), 0o700))
	first := newRig(t, o)
	first.do("ann", "done", api.Done)
	newRig(t, o).close()
	first.await("ann", "done", api.Done)
	first.close()
	if left, _ := os.ReadDir(o.Scratch); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
