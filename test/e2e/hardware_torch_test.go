package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// torchOnHardware returns a project that uses the torch of the python3 on the PATH.
func torchOnHardware(t *testing.T, moreSpec, reference string) project {
	_, p := hardware(t)
	out, err := exec.Command("python3", "-c", "import sys, torch; assert torch.version.cuda; print(sys.prefix, sys.base_prefix, sep='\\n')").CombinedOutput()
	if err != nil {
		t.Fatalf("put a python3 that has torch for CUDA on the PATH: %v\n%s", err, out)
	}
	p.env = append(p.env, "KBENCH_TOOLCHAIN="+strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", ":"))
	p.write(files{"kbench.yaml": harness.TorchSpec + "device: gpu\n" + moreSpec, "reference.py": reference})
	return p
}

// polynomial takes eight passes over its data, where one would do.
var polynomial = strings.NewReplacer("256", "2**22", "x * x + 1", "(((x * x + 1) * x + 2) * x + 3) * x + 4").Replace(harness.Squares)

const tritonPolynomial = `import triton
import triton.language as tl
@triton.autotune([triton.Config({"BLOCK": b}) for b in (256, 1024)], key=[])
@triton.jit
def kernel(source, target, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at)
    tl.store(target + at, (((x * x + 1) * x + 2) * x + 3) * x + 4)
class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        kernel[lambda meta: (n // meta["BLOCK"],)](x, y)
        return y
`

const inlinePolynomial = `from torch.utils.cpp_extension import load_inline
source = """
__global__ void kernel(const float *source, float *target) {
    int at = blockIdx.x * 256 + threadIdx.x;
    float x = source[at];
    target[at] = (((x * x + 1) * x + 2) * x + 3) * x + 4;
}
torch::Tensor f(torch::Tensor x) {
    auto y = torch::empty_like(x);
    kernel<<<x.numel() / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}"""
f = load_inline("polynomial", cpp_sources="torch::Tensor f(torch::Tensor x);", cuda_sources=source, functions=["f"]).f
class ModelNew(torch.nn.Module):
    def forward(self, x):
        return f(x)
`

func forward(body string) string {
	return "class ModelNew(Model):\n    def forward(self, x):\n        " + strings.ReplaceAll(body, "\n", "\n        ") + "\n"
}

func TestHardwareTorch(t *testing.T) {
	p := torchOnHardware(t, "min_speedup: 1.5\n", polynomial)
	records := p.expectAll([]outcome{
		{"triton_kernel.py", tritonPolynomial, report.Faster, nil},
		{"same.py", "ModelNew = Model", report.NotFaster, nil},
		{"side_stream.py", "side = torch.cuda.Stream()\n" + forward("with torch.cuda.stream(side):\n    return super().forward(x)"), report.NotFaster, nil},
		{"half.py", forward("return super().forward(x.half()).float()"), report.WrongOutput, nil},
		{"asserts.py", forward("return x[(x * 0 + 2 * n).long()]"), report.Crashed, saying("assert")},
		{"inline.py", inlinePolynomial, report.Faster, nil},
	})
	logTimes(t, records...)
	lacks(t, "the warnings", fmt.Sprint(records[len(records)-1].Warnings), "compiled an extension")
}

const convolution = `import torch
from torch import nn
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(16, 64, 3), nn.BatchNorm2d(64), nn.GELU(), nn.Linear(62, 256))
    def forward(self, x):
        return self.layers(x)
def get_inputs(): return [torch.rand(8, 16, 64, 64)]
def get_init_inputs(): return []
`

func TestHardwareTorchLibraries(t *testing.T) {
	p := torchOnHardware(t, "baseline: compile\noracle: float64\n", convolution)
	records := p.judge([]string{p.file("same.py", "ModelNew = Model")})
	expectCorrect(t, records...)
	logTimes(t, records...)
}
