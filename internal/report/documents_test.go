package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	source "github.com/yuin/goldmark/text"
)

// checkMarkdown parses a report of untimed rejects as GitHub would, and fails if
// their text became anything but code.
func checkMarkdown(t *testing.T, text string, rejects int) {
	t.Helper()
	got := map[string]int{}
	tree := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(source.NewReader([]byte(text)))
	_ = ast.Walk(tree, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering && n.Kind() != ast.KindText {
			got[n.Kind().String()]++
		}
		return ast.WalkContinue, nil
	})
	want := map[string]int{"Document": 1, "Paragraph": 1, "Table": 1, "TableHeader": 1, "Heading": 1 + rejects,
		"TableRow": rejects, "TableCell": 5 + 5*rejects, "CodeSpan": 1 + 3*rejects, "FencedCodeBlock": rejects}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v in:\n%s", got, want, text)
	}
}

func readJUnit(t *testing.T, text string) (all junitReport) {
	t.Helper()
	if err := xml.Unmarshal([]byte(text), &all); err != nil {
		t.Fatal(err)
	}
	return all
}

func readPage(t *testing.T, page string) (records []Record) {
	t.Helper()
	if got, want := strings.Count(page, "<"), strings.Count(pageHTML+pageScript+pageStyle, "<"); got != want {
		t.Fatalf("the records added %d tags", got-want)
	}
	_, data, _ := strings.Cut(page, `<script id="records" type="application/json">`)
	data, _, _ = strings.Cut(data, "</script>")
	if err := json.Unmarshal([]byte(data), &records); err != nil {
		t.Fatal(err)
	}
	return records
}

func TestPageIsRanked(t *testing.T) {
	var names []string
	for _, r := range readPage(t, render(t, "html", samples())) {
		names = append(names, r.Candidate)
	}
	if want := []string{"fast.c", "核.c", "noisy.c", "slow.c", "typo.c", Valid(hostile), "unlucky.c"}; !slices.Equal(names, want) {
		t.Errorf("%q", names)
	}
	if len(readPage(t, render(t, "html", nil))) != 0 {
		t.Error("an empty page has records")
	}
}

func TestJUnitHasASuiteForEachSpec(t *testing.T) {
	records := samples()
	records[0].Spec, records[0].Stages = "other", Stages{Build: new(int64(1e9)), Wait: new(int64(9e9)), Evaluate: new(int64(5e8))}
	all := readJUnit(t, render(t, "junit", records))
	if all.junitCounts != (junitCounts{"kbench", 7, 4, 1, 1.5}) || len(all.Suites) != 2 ||
		all.Suites[1].junitCounts != (junitCounts{"softmax", 6, 3, 1, 0}) || len(all.Suites[1].Cases) != 6 {
		t.Errorf("%+v", all)
	}
}

// publish returns the log, the summary and the outputs of a step whose summary already holds before.
func publish(t *testing.T, records []Record, before string) (log, summary, outputs string) {
	dir := t.TempDir()
	var out bytes.Buffer
	g := GitHub{Log: &out, Summary: filepath.Join(dir, "summary"), Output: filepath.Join(dir, "output")}
	if err := os.WriteFile(g.Summary, []byte(before), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := g.Publish(records); err != nil {
		t.Fatal(err)
	}
	summaryText, _ := os.ReadFile(g.Summary)
	outputText, _ := os.ReadFile(g.Output)
	return out.String(), string(summaryText), string(outputText)
}

func TestGitHubStep(t *testing.T) {
	t.Chdir(t.TempDir())
	log, summary, outputs := publish(t, samples(), "")
	if summary != render(t, "markdown", samples()) || outputs != "kept=2\nrejected=4\nerrors=1\nbest-speedup=3.0000\n" {
		t.Errorf("%s\n%s", summary, outputs)
	}
	lines := slices.Collect(strings.Lines(log))
	if len(lines) != 5 || lines[0] != "::error title=kbench%3A build_failed%3A typo.c,file=typo.c,line=3,col=7::expected ';'\n" ||
		lines[4] != "::warning title=kbench%3A sandbox_failed%3A unlucky.c::containerd stopped\n" {
		t.Fatal(log)
	}
	properties, message, _ := strings.Cut(strings.TrimPrefix(lines[3], "::error "), "::")
	if strings.Count(properties, ",") != 1 || strings.Contains(properties, ":") || !inert(properties) || !inert(message) {
		t.Error(lines[3])
	}
}

func TestGitHubLimits(t *testing.T) {
	// Each has enough copies of the samples to overflow the room that is left.
	for used, copies := range map[int]int{0: 1600, 600 << 10: 600, maxSummary - 1000: 20, maxSummary - 10: 20, maxSummary + 10: 20} {
		records, before := slices.Repeat(samples(), copies), strings.Repeat("x", used)
		log, summary, _ := publish(t, records, before)
		if len(summary) > max(used, maxSummary) || !strings.HasPrefix(summary, before) || strings.Count(summary, "```")%2 != 0 {
			t.Errorf("with %d bytes used, the summary has %d", used, len(summary))
		}
		if used <= maxSummary-1000 && (!strings.Contains(summary, "|\n\n") || !strings.Contains(summary, "more rows do not fit")) {
			t.Errorf("with %d bytes used, the summary does not say what it left out", used)
		}
		if strings.Count(log, "line=3") != 10 || strings.Count(log, "\n") != 21 || !strings.Contains(log, fmt.Sprintf("::%d more candidates", 5*copies-20)) {
			t.Fatal(log)
		}
	}
}

func TestAnnotationsStayInTheCandidate(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"pr/.git", "pr/dir/util.h"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ candidate, log, want string }{
		{"pr/k.cu", "pr/k.cu(12): error: 100%0A", "file=k.cu,line=12::100%250A"},
		{"./pr/a,b.c", "pr/a,b.c:1:2: warning: w\npr/a,b.c:4:1: fatal error: x", "file=a%2Cb.c,line=4,col=1::x"},
		{"pr/dir", "pr/dir/kernel.c:2: error: x", "file=dir/kernel.c,line=2::x"},
		{"pr/dir", "util.h:5:1: error: x", "file=dir/util.h,line=5,col=1::x"},
		{"pr/dir", "pr/dir/../other.c:5:1: error: x\n../dir/util.h:1:1: error: x", "file=dir::message"},
		{"pr/k.py", "  File \"pr/k.py\", line 9, in <module>\n  File \"pr/k.py\", line 4, in f\n  File \"/lib/torch.py\", line 1", "file=k.py,line=4::message"},
		{"pr/k.c", "README.md:1:1: error: x\n/usr/include/stdio.h:1:1: error: x", "file=k.c::message"},
	} {
		r := Record{Candidate: c.candidate, Failure: &Failure{Log: &c.log}}
		r.Conclude(BuildFailed, "message")
		if got := (GitHub{}).annotations([]Record{r}); !strings.HasSuffix(got, ","+c.want+"\n") {
			t.Errorf("%q: got %s", c.log, got)
		}
	}
}
