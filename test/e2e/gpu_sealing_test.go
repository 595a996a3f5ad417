package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func (p gpuProject) configure(settings harness.GPUSettings) {
	must(p.t, p.driver.Configure(0, settings))
}

func TestAGPUThatFailsTheProofIsAudited(t *testing.T) {
	p := newGPUProject(t)
	for step, settings := range map[string]harness.GPUSettings{
		"opening the GPU in the verifier failed: the GPU cannot share memory": {NoSharing: true},
		"exporting a worker's memory failed: cuMemExportToShareableHandle":    {Fail: "cuMemExportToShareableHandle"},
		"mapping a worker's memory failed: cuMemImportFromShareableHandle":    {Fail: "cuMemImportFromShareableHandle"},
		"checking the GPU's generator and comparison failed":                  {CorruptGenerator: true},
		"watching an idle GPU failed":                                         {IdleGap: 50 * time.Microsecond},
		"timing a kernel of known length failed":                              {TimerPercent: 50},
	} {
		p.configure(settings)
		r := p.expectAll([]outcome{{"fast.cu", "", report.Faster, nil}}, "--gpus", "0")[0]
		contains(t, "the level and the warnings", fmt.Sprint(r.Timing, r.Warnings), "audited[", "can forge", step)
		lacks(t, "the warnings", fmt.Sprint(r.Warnings), "slow copies")
	}

	p.configure(harness.GPUSettings{Fail: "cuModuleLoad", FailIn: harness.InWorkers})
	r := p.expectAll([]outcome{{"fast.cu", "", report.Faster, nil}}, "--gpus", "0")[0]
	contains(t, "the warnings", fmt.Sprint(r.Warnings), "cuModuleLoad", "slow copies")

	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "timing: sealed\n"})
	contains(t, "stderr", p.run(3, "run", ".", "fast.cu", "--gpus", "0").Stderr, "cannot be sealed, as the spec asks", "cuModuleLoad")
}

func TestAProblemThatDoesNotFitTheGPUIsRefused(t *testing.T) {
	untimed(t)
	p := newGPUProject(t)
	p.write(files{"kbench.yaml": strings.Replace(p.read("kbench.yaml"), "shape: [1]", "shape: [2**26]", 1)})
	contains(t, "stderr", p.run(3, "run", ".", "fast.cu").Stderr, "needs 1.1GiB of GPU memory", "has 512MiB", "use smaller cases")
}

func TestEitherEndOfASealedGPUMayDie(t *testing.T) {
	p := newGPUProject(t)
	p.expectAll([]outcome{
		{"dies.cu", harness.AsKernel(1, "static int calls; if (++calls == 40) _exit(9)"), report.Crashed, saying("status 9")},
		{"fast.cu", "", report.Faster, nil},
	}, "--gpus", "0")

	run := p.start("run", ".", "pauses.cu", "--gpus", "0", "--format", "jsonl")
	run.awaitHang()
	kill(t, host.Tasks("verifier"))
	result := run.wait()
	contains(t, "the second try", result.Stderr+result.Stdout, "retrying", `"reason":"faster"`, `"timing":"sealed"`)
}

func TestDoctor(t *testing.T) {
	p := newGPUProject(t)
	// The doctor's problem sets no variables, so this nvcc has the stand-in runtime where its own would be.
	tools := t.TempDir()
	must(t, os.Mkdir(tools+"/bin", 0o755))
	nvcc := fmt.Sprintf("#!/bin/sh\nexec %s/bin/nvcc \"$@\"\n", inBin(t, "cuda"))
	must(t, os.WriteFile(tools+"/bin/nvcc", []byte(nvcc), 0o755))
	must(t, os.CopyFS(tools+"/lib64", os.DirFS(filepath.Join(host.Dir, "standin/runtime"))))
	p.configure(harness.GPUSettings{CorruptGenerator: true})
	out := p.run(0, "doctor", "--gpus", "0,1", "--toolchain", tools, "--toolchain", inBin(t, "cuda")).Stdout
	lacks(t, "the report", strings.Replace(out, "warn ", "", 1), "FAIL", "warn ")
	contains(t, "the report", out, "runc: memory limit", "runsc: process limit", "runsc: sealed timing",
		"warn  runc: sealed GPU 0        checking the GPU's generator and comparison failed",
		"ok    runc: sealed GPU 1        memory is shared", "gaps in 0 of 40 idle fills", "a kernel of 2ms reads")
}
