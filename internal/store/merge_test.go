package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

func folders(t *testing.T, results ...string) (dirs []string) {
	for _, lines := range results {
		dir, _ := folder(t, lines)
		dirs = append(dirs, dir)
	}
	return dirs
}

func of(spec, hash, name string) string {
	return strings.Replace(line(name, report.Faster), `"spec":"s","spec_sha256":""`, fmt.Sprintf(`"spec":%q,"spec_sha256":%q`, spec, hash), 1)
}

func under(problem, conditions, name string) string {
	r := record(name, report.Faster)
	r.Fingerprint = report.NewFingerprint(strings.Repeat(problem, 64), strings.Repeat(conditions, 64))
	text, _ := report.Marshal(r)
	return string(text)
}

func TestMerge(t *testing.T) {
	kept, crashed, failed := line("a", report.Faster), line("a", report.Crashed), line("a", report.SandboxFailed)
	for _, c := range []struct {
		results []string
		suite   bool
		want    string
	}{
		{[]string{kept, "", line("b", report.Crashed)}, false, "s:a:keep s:b:reject "},
		{[]string{kept, crashed}, false, "s:a:reject 1 records repeat"},
		{[]string{kept, failed}, false, "s:a:keep 1 records repeat"},
		{[]string{kept, strings.Replace(failed, "hash", "edited", 1)}, false, "s:a:error 1 records repeat"},
		{[]string{kept + crashed[:40]}, false, "s:a:keep the last line"},
		{[]string{of("x", "1", "a") + of("x", "2", "a")}, false, "x:a:keep "},
		{[]string{of("x", "1", "a"), of("renamed", "1", "b")}, false, "x:a:keep x:b:keep "},
		{[]string{of("x", "1", "a") + of("y", "2", "a")}, false, "x:a:keep y:a:keep "},
		{[]string{of("x", "1", "a"), of("y", "2", "a")}, true, "x:a:keep y:a:keep "},
		{[]string{of("x", "1", "a"), of("y", "2", "a")}, false, "cannot mix different specs"},
		{[]string{of("x", "1", "a"), of("x", "2", "b")}, true, "cannot mix two versions"},
		{[]string{of("x", "1", "a") + of("x", "2", "b")}, false, "x:b:keep 1 candidates of"},
		{[]string{under("p", "c", "a"), under("p", "c", "b")}, false, "s:a:keep s:b:keep "},
		{[]string{under("p", "c", "a"), under("p", "d", "b")}, false, "s:a:keep s:b:keep the records have different fingerprints"},
		{[]string{kept, under("p", "c", "b")}, false, "s:a:keep s:b:keep "},
		{[]string{kept, under("p", "c", "b"), under("q", "c", "c")}, false, "cannot mix two versions"},
		{[]string{kept, line("./a", report.Crashed)}, false, "s:./a:reject 1 records repeat"},
		{[]string{strings.Replace(kept, `"speedup":null`, `"speedup":2`, 1)}, false, "half a speedup"},
		{[]string{line("a", "") + "junk\n"}, false, ":2: not a kbench record"},
	} {
		m, err := Merge(folders(t, c.results...), c.suite)
		var got string
		for _, r := range m.Records {
			got += fmt.Sprintf("%s:%s:%s ", r.Spec, r.Candidate, r.Verdict)
		}
		if got += strings.Join(append(m.Gaps, m.Notes...), ""); err != nil && fault.IsUsage(err) {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || strings.HasSuffix(c.want, " ") && got != c.want {
			t.Errorf("want %q, got %q, %v", c.want, got, err)
		}
	}
}

func TestMissingShardsAreNamed(t *testing.T) {
	for want, marks := range map[string][]shardMark{
		"": {{"2/2", true}, {"1/2", false}, {"1/2", true}},
		"2 of 3 shards missing or unfinished: 2/3, 3/3": {{"1/3", true}, {"3/3", false}},
	} {
		var dirs []string
		for _, mark := range marks {
			dirs = append(dirs, t.TempDir())
			s, err := Open(dirs[len(dirs)-1], false)
			if err != nil || s.MarkShard(mark.Shard, mark.Finished) != nil || s.Close() != nil {
				t.Fatal("cannot mark the shard:", err)
			}
		}
		if m, err := Merge(dirs, false); err != nil || strings.Join(m.Gaps, "") != want {
			t.Errorf("want %q, got %q, %v", want, m.Gaps, err)
		}
	}
}
