package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

func record(name string, reason report.Reason) report.Record {
	r := report.Record{Schema: report.Schema, Spec: "s", Candidate: name, SourceSHA256: new("hash")}
	r.Conclude(reason, "")
	return r
}

func line(name string, reason report.Reason) string {
	text, _ := report.Marshal(record(name, reason))
	return string(text)
}

func folder(t *testing.T, results string) (dir string, read func() string) {
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ResultsFile), []byte(results), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir, func() string {
		text, _ := os.ReadFile(filepath.Join(dir, ResultsFile))
		return string(text)
	}
}

func TestResumeAfterACutAtAnyByte(t *testing.T) {
	a, b := line("a", report.Faster), line("b", report.Crashed)
	for cut := 0; cut <= len(a+b); cut++ {
		dir, read := folder(t, (a + b)[:cut])
		s, err := Open(dir, true)
		if err != nil {
			t.Fatal(cut, err)
		}
		for _, r := range []report.Record{record("a", report.Faster), record("b", report.Crashed)} {
			if _, done := s.Finished(r); !done && s.Append(r) != nil {
				t.Fatal("cannot append")
			}
		}
		if err := s.Close(); err != nil || read() != a+b {
			t.Fatalf("cut at %d: %v\n%s", cut, err, read())
		}
	}
}

func TestErrorsAndChangedSourcesAreRedone(t *testing.T) {
	dir, read := folder(t, line("a", report.SandboxFailed)+line("b", report.Faster))
	s, _ := Open(dir, true)
	edited := record("b", "")
	edited.SourceSHA256 = new("other")
	for _, r := range []report.Record{record("a", ""), edited} {
		if _, done := s.Finished(r); done {
			t.Errorf("%s counts as finished", r.Candidate)
		}
	}
	if _, err := Open(dir, true); !fault.IsUsage(err) {
		t.Errorf("a second writer: %v", err)
	}
	if s.Append(record("a", report.Crashed)) != nil || s.Close() != nil || read() != line("b", report.Faster)+line("a", report.Crashed) {
		t.Error(read())
	}
}

func TestFilesThatCannotBeResumedAreLeftAlone(t *testing.T) {
	good := line("a", report.Faster)
	for results, want := range map[string]string{
		"garbage\n" + good: ":1: not a kbench record", good + "{\"other\": 1}\n": ":2: not a kbench record",
		good + "my notes\n": ":2: not a kbench record",
		strings.Replace(good, `"schema":1`, `"schema":2`, 1): "schema 2",
	} {
		dir, read := folder(t, results)
		if _, err := Open(dir, true); !fault.IsUsage(err) || !strings.Contains(err.Error(), want) || read() != results {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
