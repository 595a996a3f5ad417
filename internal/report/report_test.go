package report

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"
	"unicode"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const hostile = "\x1b[2J\u009b\u202e\r\n::error::x ##[group]<script>|`*]]>\xff"

func samples() []Record {
	timed := func(name string, reason Reason, low, mid, high float64) Record {
		e := Estimate{&mid, &low, &high}
		r := Record{Schema: Schema, Spec: "softmax", Candidate: name, Estimate: e, MinSpeedup: 1.05, Compiled: new(true), Correct: new(true),
			Timing: "sealed", Runtime: "runc", Cases: []Case{{Name: "n=8", Estimate: e, ReferenceNs: 3000, CandidateNs: 3000 / mid, ReferenceCalls: 10, CandidateCalls: 10,
				Samples: []Sample{{3000, 3000 / low}, {3000, 3000 / mid}, {3000, 3000 / high}}}}}
		r.Conclude(reason, "measured "+e.String())
		return r
	}
	failed := func(name string, reason Reason, message string) Record {
		r := Record{Schema: Schema, Spec: "softmax", Candidate: Valid(name), Failure: &Failure{Stage: StageBuild, Log: new(Valid(message + "\nmore"))}}
		r.Conclude(reason, Valid(message))
		return r
	}
	warned := timed("核.c", Faster, 1.25, 1.5, 2)
	warned.Warnings, warned.GPU = []string{"a warning"}, &GPU{Name: "Test GPU", UUID: "GPU-0", Driver: "1.0"}
	return []Record{
		timed("slow.c", NotFaster, 0.4, 0.5, 0.6), timed("fast.c", Faster, 2.5, 3, 4), timed("noisy.c", Inconclusive, 0.75, 1, 1.5), warned,
		failed("typo.c", BuildFailed, "typo.c:3:7: error: expected ';'"), failed(hostile, Crashed, hostile), failed("unlucky.c", SandboxFailed, "containerd stopped"),
	}
}

func render(t *testing.T, format string, records []Record) string {
	var out bytes.Buffer
	w := NewWriter(format, &out, Style{Names: []string{"unlucky.c"}})
	for _, r := range records {
		if err := w.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func inert(text string) bool {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "::") {
			return false
		}
	}
	return !strings.Contains(text, "##[") &&
		!strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && unicode.IsControl(r) || r == '\u202e' })
}

func TestFormats(t *testing.T) {
	for _, format := range Formats {
		got, path := render(t, format, samples()), "testdata/"+format+".golden"
		if !inert(got) {
			t.Errorf("%s lets a candidate's text act", format)
		}
		if format == "html" {
			continue // it is mostly its script and style sheet
		}
		if *update {
			_ = os.WriteFile(path, []byte(got), 0o644)
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s differs from %s (%v):\n%s", format, path, err, got)
		}
	}
}

func TestJSONReadsBack(t *testing.T) {
	for _, records := range [][]Record{samples(), nil} {
		var got []Record
		if err := json.Unmarshal([]byte(render(t, "json", records)), &got); err != nil || len(got) != len(records) {
			t.Fatal(err)
		}
		for i, r := range got {
			if r.Message != records[i].Message || r.Warnings == nil || r.Cases == nil {
				t.Errorf("%+v", r)
			}
		}
	}
}

func TestRequirements(t *testing.T) {
	for _, c := range []struct {
		Tally
		requirement  string
		met, decided bool
	}{
		{Tally{1, 1, 1}, "any", true, true}, {Tally{0, 2, 0}, "any", false, true}, {Tally{0, 1, 1}, "any", false, false},
		{Tally{2, 0, 0}, "all", true, true}, {Tally{1, 1, 1}, "all", false, true}, {Tally{1, 0, 1}, "all", false, false},
		{Tally{0, 0, 1}, "nothing", true, true},
	} {
		if met, decided := c.Meets(c.requirement); met != c.met || decided != c.decided {
			t.Errorf("%+v: got %t, %t", c, met, decided)
		}
	}
}

func FuzzCandidateText(f *testing.F) {
	f.Add(hostile)
	f.Add(" ::x ###[[")
	f.Add("a\\|b | keep |\n```\n# heading\n![x](http://localhost/x) www.example.com <img src=x>\n````")
	f.Add("</script><!--<script>\x00\uffff&amp;")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		r := samples()[4]
		r.Candidate, r.Message, r.Failure.Log = Valid(text), Valid(text), new(Valid(text))
		for _, format := range Formats {
			if got := render(t, format, []Record{r}); !inert(got) {
				t.Fatalf("%s: %q", format, got)
			}
		}
		timed := samples()[1]
		timed.Spec, timed.Candidate, timed.Runtime, timed.Cases[0].Name = r.Message, r.Message, r.Message, r.Message
		if got := render(t, "benchstat", []Record{timed}); !inert(got) || strings.Count(got, "\nBenchmark") != 6 {
			t.Fatalf("benchstat: %q", got)
		}
		r.Spec = r.Message
		checkMarkdown(t, render(t, "markdown", []Record{r}), 1)
		readJUnit(t, render(t, "junit", []Record{r}))
		if got := readPage(t, render(t, "html", []Record{r})); got[0].Candidate != r.Candidate {
			t.Fatalf("html: %q", got[0].Candidate)
		}
	})
}
