package report

import (
	"strings"
	"testing"
)

func TestEveryFormatShowsAKeepThatWasNotTimed(t *testing.T) {
	r := Record{Schema: Schema, Spec: "s", Candidate: "a.c", CheckOnly: true, Correct: new(true)}
	r.Conclude(Correct, "passed every check, and was not timed")
	for _, format := range Formats {
		var out strings.Builder
		w := NewWriter(format, &out, Style{})
		if w.Add(r) != nil || w.Close() != nil || strings.Contains(out.String(), "not timed") == (format == "benchstat") {
			t.Errorf("%s: %.2000s", format, &out)
		}
	}
	if got := string(outputs([]Record{r})); got != "kept=1\nrejected=0\nerrors=0\nbest-speedup=\n" {
		t.Error(got)
	}
}
