package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// torchOnStandIn runs the real torch runner against the stand-in driver, with the CPU passed off as the GPU.
func torchOnStandIn(t *testing.T, moreSpec string, contents files) gpuProject {
	p := newGPUProject(t)
	imitation, err := filepath.Abs("../../testdata/standin/torch")
	must(t, err)
	p.write(files{"kbench.yaml": harness.TorchSpec + smallArenas + "device: gpu\nrounds: 9\nmin_speedup: 1.5\n" + moreSpec +
		fmt.Sprintf("toolchains: [%s, %s]\nenv: {PYTHONPATH: %[2]s}\n", inBin(t, "torch"), imitation)})
	p.write(contents)
	return p
}

// onDevice can be described only on a GPU. In its edge case, get_inputs works only on the CPU.
const onDevice = `import torch
insists_on_cpu = 0
offset = torch.ones((), device="cuda")

class Model(torch.nn.Module):
    def once(self, x):
        return torch.add(offset, x @ x, out=torch.empty_like(x)).t()

    def forward(self, x):
        return [self.once(x) for _ in range(24)][-1]

def get_inputs():
    assert torch._C._len_torch_function_stack() != insists_on_cpu  # torch.device is a mode on that stack
    return [torch.rand(128, 128)]

def get_init_inputs(): return []
`

const (
	onDeviceCases = "edge_cases: [{insists_on_cpu: 1}]\n"

	// callsOnce names cpp_extension, so its build loads the problem file, and lacks offset.
	callsOnce = "# cpp_extension\nassert offset\nclass ModelNew(Model):\n    forward = Model.once\n"

	// takesOutputsAway does as torch.compile's CUDA graphs do: from some call on, it ruins the last output without holding it.
	takesOutputsAway = `from torch.multiprocessing.reductions import StorageWeakRef
class ModelNew(Model):
    calls, last = 0, None

    def forward(self, x):
        self.calls += 1
        if self.calls == 6:
            torch.cuda.CUDAGraph().capture_begin()
        if self.last and (storage := torch.UntypedStorage._new_with_weak_ptr(self.last.cdata)) is not None:
            storage.fill_(255).resize_(0)
        y = self.once(x)
        if self.calls >= 6:
            self.last = StorageWeakRef(y.untyped_storage())
        return y
`
)

func TestTorchOnASealedGPU(t *testing.T) {
	p := torchOnStandIn(t, onDeviceCases+"timing: sealed\n", files{"reference.py": onDevice})
	records := p.expectAll([]outcome{
		{"once.py", callsOnce, report.Faster, nil},
		{"graphs.py", takesOutputsAway, report.Faster, nil},
	})
	lacks(t, "the warnings", fmt.Sprint(records[0].Warnings), "copied")
	contains(t, "the warnings", fmt.Sprint(records[1].Warnings), "its outputs were copied")
}

func TestTorchOnAGPUThatCannotBeSealed(t *testing.T) {
	inFull(t)
	quick := strings.NewReplacer(`, device="cuda"`, "", "range(24)", "range(1)").Replace(onDevice) // its build can describe it
	p := torchOnStandIn(t, "", files{"reference.py": quick, "graphs.py": takesOutputsAway})
	for _, c := range []struct {
		settings   harness.GPUSettings
		step       string
		slowCopies bool
	}{
		{harness.GPUSettings{Fail: "cuMemImportFromShareableHandle"}, "cuMemImportFromShareableHandle", false},
		{harness.GPUSettings{Fail: "cuModuleLoadData", FailIn: harness.InWorkers}, "cuModuleLoadData: CUDA_ERROR_UNKNOWN", true},
	} {
		must(t, p.driver.Configure(0, c.settings))
		record := p.judge([]string{"graphs.py"}, "--gpus", "0")[0]
		expectCorrect(t, record)
		warnings := fmt.Sprint(record.Warnings)
		if record.Timing != "audited" || !strings.Contains(warnings, c.step) || strings.Contains(warnings, "slow copies") != c.slowCopies {
			t.Errorf("%s, with the warnings %s", record.Timing, warnings)
		}
	}
}

func TestATorchBuildExcusesOnlyTheLackOfAGPU(t *testing.T) {
	untimed(t)
	const compiles = "from torch.utils import cpp_extension\nModelNew = Model\n"
	p := torchOnStandIn(t, "", files{
		"reference.py": harness.Squares, "needs_gpu.py": compiles + "torch.ones(1).cuda()", "misspelt.py": compiles + "cuda_sorce",
	})
	built := p.run(1, "build", ".", "needs_gpu.py", "misspelt.py", "--format", "jsonl")
	records := parse(t, built.Stdout)
	if !*records[0].Compiled {
		t.Errorf("%s", built)
	}
	expect(t, records[1], report.BuildFailed, "NameError", "cuda_sorce")
}
