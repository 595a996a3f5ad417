package run

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/store"
)

func TestOneProblemServesChecksAndTimings(t *testing.T) {
	r := newRig(t, small)
	b := r.batch("a", cKeys+"timing: audited", "fast") // at which a timed keep is followed by a recheck
	p, err := r.service.Load(t.Context(), b.Spec, nil)
	r.must(err)
	defer p.Close()
	checked, err := p.Submit(t.Context(), Candidate{Path: b.Names[0], CheckOnly: true}).Wait()
	r.must(err)
	timed, err := p.Submit(t.Context(), Candidate{Path: b.Names[0]}).Wait()
	r.must(err)
	expect(t, checked, report.Correct)
	expect(t, timed, report.Faster)
	if !checked.CheckOnly || timed.CheckOnly || checked.Speedup != nil || !*checked.Correct || checked.Fingerprint == timed.Fingerprint {
		t.Errorf("checked: %+v\ntimed: %+v", checked, timed)
	}
}

func TestResumeNeverMixesChecksAndTimings(t *testing.T) {
	r := newRig(t, small)
	timed, out := r.batch("a", cKeys, "fast"), t.TempDir()
	checked := timed
	checked.CheckOnly = true
	var seeds []string
	for _, b := range []Batch{checked, timed, checked, timed} {
		printed, standing := r.resume(b, out)
		var conditions report.Run
		text, err := os.ReadFile(filepath.Join(out, store.RunFile))
		r.must(err)
		r.must(json.Unmarshal(text, &conditions))
		if printed[0].CheckOnly != b.CheckOnly || len(standing) != 1 || standing[0].CheckOnly != b.CheckOnly || conditions.Fingerprint != printed[0].Fingerprint {
			t.Fatalf("printed %+v, and stored %+v under %s", printed, standing, conditions.Fingerprint)
		}
		seeds = append(seeds, *printed[0].Seed)
	}
	equal(t, "seeds of the resumed runs", seeds[2:], seeds[:2]...)

	// A record with no fingerprint matches any other timing, but no check.
	old, oldOut := r.evaluate(timed)[0], t.TempDir()
	old.Fingerprint = ""
	stored, read := r.store(oldOut)
	r.must(stored.Append(old))
	read()
	printed, _ := r.resume(checked, oldOut)
	expect(t, printed[0], report.Correct)

	_, err := store.Merge([]string{out, oldOut}, false)
	if err == nil {
		t.Fatal("a check was merged with a timing")
	}
	contains(t, err.Error(), "--check-only")
}
