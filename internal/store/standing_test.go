package store

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// made returns the record that "BATCH FINGERPRINT CANDIDATE SOURCE REASON" describes. A dash is no fingerprint.
func made(description string) report.Record {
	words := strings.Fields(description)
	r := record(words[2], report.Reason(words[4]))
	r.Batch, r.Fingerprint, r.SourceSHA256, r.Message = words[0], report.Fingerprint(strings.Trim(words[1], "-")), &words[3], description
	r.Compiled = new(r.Reason != report.BuildFailed)
	return r
}

func shown(t *testing.T, path string) (messages []string) {
	t.Helper()
	m, err := Merge([]string{path}, false)
	must(t, err)
	for _, r := range m.Records {
		messages = append(messages, r.Message)
	}
	return slices.Sorted(slices.Values(messages))
}

// inFiles returns the messages of all that the folder holds.
func inFiles(t *testing.T, dir string) (messages []string) {
	var from reading
	defer from.close()
	for _, name := range []string{ResultsFile, SupersededFile, pendingFile} {
		entries, _ := from.file(filepath.Join(dir, name))
		for _, e := range entries {
			r, err := e.record()
			must(t, err)
			messages = append(messages, r.Message)
		}
	}
	return messages
}

func TestWhatStands(t *testing.T) {
	// A star marks the records that must stand. The others must be in SupersededFile.
	for name, history := range map[string][]string{
		"an edited source":             {"1 F a x faster", "2 F a y crashed *"},
		"an agent rewrites its file":   {"1 F a x faster *", "1 F a y build_failed *"},
		"and is resumed":               {"1 F a x faster", "1 F a y crashed", "2 F a z faster *"},
		"an error is redone":           {"1 F a x disturbed", "1 F a x faster *"},
		"an error on an edited source": {"1 F a x faster", "2 F a y disturbed *"},
		"other settings":               {"1 F a x faster", "1 F b x faster", "1 F c x faster", "2 G a x disturbed *", "2 G b x crashed *"},
		"a broken reference":           {"1 F a x faster *", "2 G a x reference_failed", "2 G b x build_failed", "2 G c x reference_failed"},
		"only broken references":       {"1 F a x reference_failed", "2 G b x reference_failed *"},
		"another compiler":             {"1 F a x faster", "2 G a x build_failed *"},
		"no fingerprint":               {"1 - a x faster *", "2 F b x faster", "3 G c x faster *", "1 - d x faster *"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s, err := Open(dir, false)
			must(t, err)
			for _, description := range history {
				must(t, s.Append(made(description)))
			}
			slices.Sort(history)
			stand := slices.DeleteFunc(slices.Clone(history), func(d string) bool { return !strings.HasSuffix(d, "*") })
			if got := shown(t, dir); !slices.Equal(got, stand) {
				t.Errorf("while the folder is open: %q", got)
			}
			must(t, s.Close())
			all := shown(t, filepath.Join(dir, ResultsFile))
			if !slices.Equal(all, stand) || !slices.Equal(shown(t, dir), stand) {
				t.Errorf("once it is closed: %q", all)
			}
			if len(stand) < len(history) {
				all = append(all, shown(t, filepath.Join(dir, SupersededFile))...)
			}
			if slices.Sort(all); !slices.Equal(all, history) {
				t.Errorf("the folder holds %q", all)
			}
		})
	}
}

func TestNoRecordIsLostOverRandomRunsAndKills(t *testing.T) {
	for seed := range uint64(10) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		var stored []string
		verdicts := map[string]bool{}
		for batch := range 12 {
			s, err := Open(dir, true)
			must(t, err)
			fingerprint := random.IntN(3)
			for range random.IntN(6) {
				what := fmt.Sprint(fingerprint, " c", random.IntN(3), " s", random.IntN(2))
				r := made(fmt.Sprint(batch, " ", what, " ", []string{"faster", "build_failed", "disturbed"}[random.IntN(3)], " ", len(stored)))
				if _, done := s.Finished(r); done != verdicts[what] {
					t.Fatalf("seed %d: %q is finished: %t, after %q", seed, what, done, stored)
				} else if done {
					continue
				}
				stored, verdicts[what] = append(stored, r.Message), r.Verdict != report.Error
				if random.IntN(4) == 0 {
					s.Hold(r)
					break
				}
				must(t, s.Append(r))
			}
			if random.IntN(2) == 0 {
				s.release() // as kill -9 does
			} else {
				must(t, s.Close())
			}
			held := inFiles(t, dir)
			if lost := slices.IndexFunc(stored, func(m string) bool { return !slices.Contains(held, m) }); lost >= 0 {
				t.Fatalf("seed %d: %q is lost", seed, stored[lost])
			}
			if len(stored) > 0 && len(shown(t, dir)) == 0 {
				t.Fatalf("seed %d: nothing stands of %q", seed, stored)
			}
		}
	}
}

func TestAPathMayBeWrittenInAnyWay(t *testing.T) {
	top := t.TempDir()
	must(t, os.MkdirAll(top+"/project/c", 0o755))
	must(t, os.Symlink("project", top+"/link"))
	for _, name := range []string{"project/c/k.c", "project/k.c"} {
		must(t, os.WriteFile(filepath.Join(top, name), nil, 0o644))
	}
	dir, read := folder(t, line("c/k.c", report.Faster))
	for _, c := range []struct {
		from, path string
		same       bool
	}{
		{"project", "./c//k.c", true}, {"project", top + "/link/c/k.c", true}, {".", "project/c/k.c", true}, {"project/c", "k.c", true},
		{"project", "k.c", false}, {"project", "d/k.c", false},
	} {
		t.Chdir(filepath.Join(top, c.from))
		s, err := Open(dir, true)
		must(t, err)
		if r, done := s.Finished(record(c.path, "")); done != c.same || done && r.Candidate != c.path {
			t.Errorf("%+v: %t, as %q", c, done, r.Candidate)
		}
		if must(t, s.Close()); read() != line("c/k.c", report.Faster) {
			t.Errorf("%+v: %s", c, read())
		}
	}
}

func TestAFolderThatWasDeletedIsAnError(t *testing.T) {
	for _, name := range []string{"", ResultsFile} {
		dir := t.TempDir()
		s, err := Open(dir, false)
		must(t, err)
		must(t, s.Append(record("a", report.Faster)))
		must(t, os.RemoveAll(filepath.Join(dir, name)))
		must(t, os.MkdirAll(dir, 0o755))
		for _, err := range []error{s.Append(record("b", report.Faster)), s.Close()} {
			if err == nil || !strings.Contains(err.Error(), "was deleted, moved or replaced") {
				t.Errorf("%q: %v", name, err)
			}
		}
	}
}
