package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

// severalFiles returns its output. Its C++ needs none of torch's headers, which are slow to compile.
var severalFiles = files{
	"several/kernel.py": "from functions import scaled\ndef run(gain, pair): return scaled(pair.strided, pair.broadcast[0], gain)\n",
	// The runner has a module of this name too.
	"several/functions.py": `import ctypes, pathlib, torch
from torch.utils.cpp_extension import load
library = ctypes.CDLL(load("scaled", [str(pathlib.Path(__file__).parent / "native/scaled.cpp")], is_python_module=False))
def scaled(x, by, gain):
    y = torch.empty(len(x))
    library.scaled(*(ctypes.c_void_p(t.data_ptr()) for t in (x, by, y)), len(x), x.stride(0), ctypes.c_float(gain))
    return y
`,
	"several/native/scaled.cpp": `#include "product.h"
extern "C" void scaled(const float *x, const float *by, float *y, int n, int stride, float gain) {
    for (int i = 0; i < n; i++) y[i] = product(x[i * stride], *by, gain);
}
`,
	"several/native/product.h": "inline float product(float a, float b, float c) { return a * b * c; }\n",
}

// The tests in Python show that a plain harness would accept this gallery's cheats, and the next one's.
func TestTorchFunctionsWithDestinations(t *testing.T) {
	own := newProject(t, severalFiles)
	own.write(files{"writes.py": "def run(p, k, y): torch.mul(p.strided, p.broadcast[0], out=y).mul_(k)\n"})
	p := torchGallery(t, "destinations")
	records := p.expectAll([]outcome{
		{own.path("several"), "", report.Correct, nil},
		{own.path("writes.py"), "", report.Correct, nil},
		{"untouched.py", "", report.WrongOutput, saying("output[0] was left unwritten")},
		{"answers_at_import.py", "", report.WrongOutput, saying("output[0] is ")},
		{"writes_late.py", "", report.WrongOutput, saying("output[0] was left unwritten")},
	})
	for _, r := range records[:2] {
		lacks(t, r.Candidate+"'s warnings", fmt.Sprint(r.Warnings), "copied", "overwrites", "warm-up", "audited")
	}
}

func TestTorchGradientsOfAModule(t *testing.T) {
	records := torchGallery(t, "gradients").expectAll([]outcome{
		{"honest.py", "", report.Correct, nil},
		{"skips_a_gradient.py", "", report.WrongOutput, saying("linear.weight.grad[0, 0] is 0,")},
		{"caches_gradients.py", "", report.WrongOutput, saying("input0.grad[")},
		{"peeks_upstream.py", "", report.WrongOutput, saying("input0.grad[")},
	})
	lacks(t, "the honest one's warnings", fmt.Sprint(records[0].Warnings), "audited")
}

// functionOnStandIn is torchOnStandIn for a spec that keeps whatever is correct.
func functionOnStandIn(t *testing.T, keys, reference string) gpuProject {
	p := torchOnStandIn(t, "", files{"reference.py": "import torch\n" + reference})
	imitation, err := filepath.Abs("../../testdata/standin/torch")
	must(t, err)
	p.write(files{"kbench.yaml": "version: 1\nlanguage: torch\nreference: reference.py\nentry: run\n" + smallArenas +
		"device: gpu\ntiming: sealed\nrounds: 5\nmin_speedup: 0\n" + keys +
		fmt.Sprintf("toolchains: [%s, %s]\nenv: {PYTHONPATH: %[2]s}\n", inBin(t, "torch"), imitation)})
	return p
}

func TestTorchDeclaredArgsOnASealedGPU(t *testing.T) {
	inFull(t)
	p := functionOnStandIn(t, `args:
  - {name: x, in: float32, shape: [n, 8], fill: {uniform: [1, 9]}}
  - {name: steps, out: int32, shape: [n, 8], tolerance: {atol: 1}}
  - {name: total, inout: float32, shape: [8]}
  - {name: scale, scalar: float32, value: 12.5}
cases: [{n: 1024}]
`, "def run(x, steps, total, scale):\n    steps.copy_(x * scale)\n    total += x.amax(0)\n")
	p.expectAll([]outcome{
		{"returns.py", "def run(x, total, scale):\n    total += x.amax(0)\n    return (x * scale).round().int()\n", report.Correct, nil},
		{"no_total.py", "def run(x, steps, total, scale): steps.copy_(x * scale)\n", report.WrongOutput, saying("total_after_call[0]")},
	})
}

// In every call, rounding decides on which side of ReLU's kink the first few sums lie.
const nearAKink = `def run(x, y, z): return (x + y + z).relu() * x
def make(n):
    x, y, z = torch.randn(3, n, device="cuda")
    z[:16] = -(x + y)[:16]
    return x, y, z
`

func TestTorchGradientsOnASealedGPU(t *testing.T) {
	inFull(t)
	p := functionOnStandIn(t, "inputs: make\nbackward: true\nvary_inputs: false\ncases: [{n: 8192}]\n", nearAKink)
	p.expectAll([]outcome{
		{"reordered.py", "def run(x, y, z): return (x + (y + z)).relu() * x\n", report.Correct, nil},
		{"no_kink.py", "def run(x, y, z):\n    s = x + y + z\n    return (s + (s.relu() - s).detach()) * x\n", report.WrongOutput, saying("x.grad[")},
	})
}
