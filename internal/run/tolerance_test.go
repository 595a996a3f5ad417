package run

import (
	"context"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/test/fake"
)

func TestAToleranceMeetsIntegersThatOnlyTheReferencesBuildLists(t *testing.T) {
	for name, c := range map[string]struct {
		outputs, tolerance string
		warns              bool
	}{
		"it covers them":   {"int8", "{rtol: 0, atol: 1}", false},
		"it is for floats": {"int8", "{rtol: 0.1, atol: 1}", true},
		"there are none":   {"float32", "{rtol: 0, atol: 1}", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, large.WithGPUs(1))
			r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
				signature := strings.ReplaceAll(fake.Signature, "float32", c.outputs)
				b.Output[language.Shared+"signature.json"] = files.File{Data: []byte(signature)}
				return problem.Outcome{}, nil
			}
			record := r.evaluate(r.batch("a", torchKeys+"device: gpu\ntolerance: "+c.tolerance, "fast"))[0]
			if record.Timing != "sealed" || strings.Contains(r.progress(), "must match exactly") != c.warns {
				t.Errorf("the level is %s, after:\n%s", record.Timing, r.progress())
			}
		})
	}
}
