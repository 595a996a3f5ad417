package e2e

import (
	"os"
	"testing"
)

func TestASuitesFolderIsRunWholeAndResumed(t *testing.T) {
	p := withTorch(newProject(t, files{
		"set/definitions/broken.json": "{",
		"set/solutions/other.json":    suiteSolution(`"language": "python"`),
	}))
	must(t, os.CopyFS(p.path("set"), os.DirFS("../../examples/flashinfer-bench")))
	must(t, os.Remove(p.path("set/solutions/by_symmetry.json")))
	args := []string{"suite", "set", "--device", "cpu", "--cases", "1", "--out", "out", "--resume"}
	first := p.run(0, append(args, "--format", "trace")...)
	contains(t, "the traces", first.Stdout, `"definition":"row_range_w256"`, `"solution":"without_sorting"`, `"status":"PASSED"`)
	contains(t, "the notes", first.Stderr, "no candidate (1 in all): definitions/broken")

	stored, tasks := p.read("out/results.jsonl"), len(p.log("out").Tasks("candidate"))
	contains(t, "the second run", p.run(0, args...).Stdout, "without_sorting.json", "1 of 1 problems have a correct candidate")
	if tasks == 0 || p.read("out/results.jsonl") != stored || len(p.log("out").Tasks("candidate")) != tasks {
		t.Errorf("the second run judged again: %v", p.log("out").Tasks("candidate"))
	}
}
