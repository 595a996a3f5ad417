package intake

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/verifier"
	"github.com/kbench-dev/kbench/test/fake"
)

func TestAReferencesLibraryIsReadInATask(t *testing.T) {
	r := newRig(t)
	answers := map[string]string{
		"contradicts": `{"k": {"Function": {"Result": {}, "Parameters": [{"Name": "y", "Type": {"Kind": 2, "Size": 4, "Spelling": "int", "Names": ["int"]}}]}}}`,
		"nonsense":    `{"k": {"Function": {"Parameters": [{}]}}}`,
	}
	var answer string
	r.OnCreate = func(task *fake.Task) error {
		if !isInspection(task) {
			return nil
		}
		if answer == "" {
			task.End(problem.Outcome{Status: 137, Exceeded: problem.LimitMemory})
			return nil
		}
		defer task.End(problem.Outcome{})
		_, err := task.Spec.Stdout.Write([]byte(answer))
		return err
	}
	outcome := r.judge("ann", request("too large", cKeys))
	if outcome.Record.Reason != report.Faster || len(outcome.Notes) != 1 {
		t.Fatalf("got %s", encode(outcome))
	}
	contains(t, outcome.Notes[0], "were not checked", "too large or too complex")
	answer = answers["contradicts"]
	r.refused(request("contradicts", cKeys), "demo/kbench.yaml:4: argument 1", "takes `int y`")
	answer = answers["nonsense"]
	r.refused(request("nonsense", cKeys), "cannot be read")
}

func TestWhatAReferenceSaysOfItselfIsChecked(t *testing.T) {
	r := newRig(t)
	var leaves files.Set
	r.OnBuild = func(_ context.Context, b *fake.Build) (problem.Outcome, error) {
		for name, file := range leaves {
			if strings.HasPrefix(b.Code, "reference") {
				b.Output[language.Shared+name] = file
			}
		}
		return problem.Outcome{}, nil
	}
	for _, c := range []struct{ from, to, phrase string }{
		{fake.Signature, `{"Cases": [{"Model": 0}]}`, "its arguments are missing"},
		{`"Kind": "in"`, `"Kind": "scalar"`, "not all arrays"},
		{`"float32"`, `"float7"`, "known type"},
		{`"Kind": "out"`, `"Kind": "out", "Stream": true`, "not all arrays"},
		{`"Cases": [`, `"Cases": [], "Other": [`, "it has 0 cases"},
		{`[[4], [4]]`, `[[-1000000000], [4]]`, "case 1 has a size"},
		{`[[4], [4]]`, `[[-2, -2], [4]]`, "case 1 has a size"},
		{`"Model": 0,`, `"Model": 0, "StateBytes": -1,`, "case 1 has a size"},
		{`"Model": 0,`, `"Model": 0, "StateBytes": 9223372036854775807,`, "case 1 has a size"},
		{`"Model": 0,`, `"Model": 0, "Buffers": {"Type": "float64", "Elements": 2305843009213693952},`, "case 1 has a size"},
		{`"Model": 0,`, `"Model": 0, "StateBytes": 10000000000,`, "has 9.3GiB of data, and the server allows 8GiB"},
		{`[[4], [4]]`, `[[2000000000], [2000000000]]`, "has 14.9GiB of data"},
		{`"Cases": [`, `"Cases": [` + strings.Repeat("{}, ", 20_000), "20002 cases and variants"},
		{`"Args": [`, `"Args": [` + strings.Repeat("{},", 1<<20), "parts, and the limit"},
	} {
		leaves = files.Set{"signature.json": {Data: []byte(strings.Replace(fake.Signature, c.from, c.to, 1))}}
		r.refused(inMode(api.Describe, request(c.to[:min(len(c.to), 100)], torchKeys)), "demo/kbench.yaml: ", c.phrase)
	}
	for name, size := range map[string]int{"ballast": 33 << 20, "shrunk.json": 1 << 20} {
		leaves = files.Set{name: {Data: make([]byte, size)}}
		r.refused(inMode(api.Describe, request(name, torchKeys)), "left more than a server takes")
	}
	if len(r.Did("test")) > 0 {
		t.Errorf("these were started: %q", r.Did("test"))
	}
	// The runner has keys of its own, one of which Go takes for Buffers. Shapes may be empty, or have a 0.
	honest := strings.NewReplacer(`"Model": 0,`, `"Model": 0, "buffers": {},`, `[[4], [4]]`, `[[0, 3], []]`).Replace(fake.Signature)
	leaves = files.Set{"signature.json": {Data: []byte(honest)}}
	r.judge("ann", request("honest", torchKeys))
}

func TestASpecsDataIsBoundedByTheOwnersMemory(t *testing.T) {
	r := newRig(t)
	r.refused(request("a", strings.Replace(cKeys, "n: 4", "n: 2**30", 1)), `the case "n=1073741824" has 4GiB of data, and the server allows 2GiB`)
	r.refused(request("a", strings.Replace(cKeys, "1MiB", "3GiB", 1)), "window_data is 3GiB")
}

func TestNoJobKeepsALaneWithoutBound(t *testing.T) {
	r := newRig(t)
	r.OnSelfTest = func(ctx context.Context, reference *fake.Task) error {
		if reference.Code() == "reference endless test" {
			<-ctx.Done()
		}
		return context.Cause(ctx)
	}
	r.OnEvaluate = func(ctx context.Context, e fake.Evaluation) (*verifier.Result, error) {
		if e.Reference.Code() == "reference endless rounds" {
			<-ctx.Done()
		}
		return fake.Faster(), context.Cause(ctx)
	}
	r.judge("ann", inMode(api.Describe, request("endless rounds", cKeys))) // its test must not depend on this host's speed
	r.maxLease = 50 * time.Millisecond
	r.refused(request("endless test", cKeys), "the test of the spec had the timed hardware for 50ms")
	r.refused(request("endless rounds", cKeys), "this job had the timed hardware for 50ms", "--max-lease")
}
