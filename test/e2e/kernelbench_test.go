package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func TestKernelBenchChoosesProblemsAndSetsKeys(t *testing.T) {
	inFull(t)
	const sample = "runs/r/level_%d_problem_%d_sample_0_kernel.py"
	large := strings.Replace(harness.Squares, "256", "1024 * 1024 * 1024", 1)
	p := withTorch(newProject(t, files{
		"KernelBench/level1/1_Squares.py":  large,
		"KernelBench/level1/2_Unchosen.py": large,
		"KernelBench/level1/3_NoSample.py": large,
		"KernelBench/level1/4_NoSample.py": large,
		"KernelBench/level2/1_Squares.py":  harness.Squares,
		fmt.Sprintf(sample, 1, 1):          "class ModelNew(Model):\n    def forward(self, x): return (x * x + 1) * 1.002",
		fmt.Sprintf(sample, 1, 2):          "ModelNew = Model",
		fmt.Sprintf(sample, 2, 1):          "oops(",
	}))
	evaluate := func(flags ...string) ([]report.Record, string) {
		result := p.run(0, append([]string{"kernelbench", "runs/r", "--root", ".", "--device", "cpu", "--shrink", "64KiB",
			"--set", "rounds=5", "--set", "min_speedup=0", "--set", "window_data=1MiB", "--resume", "--format", "jsonl"}, flags...)...)
		return parse(t, result.Stdout), result.Stderr
	}

	records, summary := evaluate("--level", "1-2", "--problems", "1", "--set", "tolerance.rtol=0.01")
	if len(records) != 2 {
		t.Fatalf("%+v", records)
	}
	expectCorrect(t, records[0])
	expect(t, records[1], report.BuildFailed)
	contains(t, "the summary", summary, "level 1, in eval_results_level_1.json", "fast_0    1.000  (proved: 1.000)  KernelBench: 0.250")
	contains(t, "level 1's results", p.read("runs/r/eval_results_level_1.json"), `"correctness": true`, `"num_trials": 5`)
	contains(t, "level 2's results", p.read("runs/r/eval_results_level_2.json"), `"compiled": false`)

	if shrunk := records[1].Shrunk; len(shrunk) != 1 || len(shrunk[0]) != 0 {
		t.Errorf("a problem that was small enough was shrunk to %s", shrunk)
	}

	// The verdict that the wide tolerance gave is not reused without it.
	records, _ = evaluate("--problems", "1:1")
	expect(t, records[0], report.WrongOutput)
	contains(t, "the results", p.read("runs/r/eval_results.json"), `"correctness": false`)

	// The message tells how many elements the workers really had.
	n := string(records[0].Shrunk[0]["n"])
	contains(t, "the message", records[0].Message, " of "+n+" elements")
	contains(t, "the results", p.read("runs/r/eval_results.json"), `"kbench_shrunk"`, `"n": `+n)
}
