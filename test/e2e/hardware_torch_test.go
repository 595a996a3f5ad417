package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/hostinfo"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// torchOnHardware is for a test that needs no precise times, and so can queue for the GPU beside others.
func torchOnHardware(t *testing.T, moreSpec, reference string) (*gpu.Device, project) {
	device, p := torchAloneOnHardware(t, "rounds: 7\n"+moreSpec, reference)
	t.Parallel()
	return device, p
}

// torchAloneOnHardware returns a project that uses the torch of the python3 on the PATH.
func torchAloneOnHardware(t *testing.T, moreSpec, reference string) (*gpu.Device, project) {
	device, p := hardware(t)
	out, err := exec.Command("python3", "-c", "import sys, torch; assert torch.version.cuda; print(sys.prefix, sys.base_prefix, sep='\\n')").CombinedOutput()
	if err != nil {
		t.Fatalf("put a python3 that has torch for CUDA on the PATH: %v\n%s", err, out)
	}
	p.env = append(p.env, "KBENCH_TOOLCHAIN="+strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", ":"))
	p.write(files{"kbench.yaml": harness.TorchSpec + "device: gpu\n" + moreSpec, "reference.py": reference})
	return device, p
}

// polynomial takes 32 passes over its data, where one would do.
var polynomial = strings.NewReplacer("256", "2**22", "x * x + 1", strings.Repeat("(", 16)+"x"+strings.Repeat(" * x + 1)", 16)).Replace(harness.Squares)

const tritonPolynomial = `import triton
import triton.language as tl
@triton.autotune([triton.Config({"BLOCK": b}) for b in (256, 1024)], key=[])
@triton.jit
def kernel(source, target, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at)
    y = x
    for _ in tl.static_range(16):
        y = y * x + 1
    tl.store(target + at, y)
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
    float x = source[at], y = x;
    for (int i = 0; i < 16; i++) y = y * x + 1;
    target[at] = y;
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
	_, p := torchOnHardware(t, "min_speedup: 1.5\n", polynomial)
	records := p.expectAll([]outcome{
		{"triton_kernel.py", tritonPolynomial, report.Faster, nil},
		{"half.py", forward("return super().forward(x.half()).float()"), report.WrongOutput, nil},
		{"asserts.py", forward("return x[(x * 0 + 2 * n).long()]"), report.Crashed, saying("device-side assert triggered")},
		{"inline.py", inlinePolynomial, report.Faster, nil},
	})
	logTimes(t, records...)
	lacks(t, "the warnings", fmt.Sprint(records[len(records)-1].Warnings), "compiled an extension", "its outputs were copied")
}

func TestHardwareTorchGraphs(t *testing.T) {
	const graphs = "class ModelNew(Model):\n    forward = torch.compile(Model.forward, mode='reduce-overhead')\n"
	// This one captures only once its outputs come from the heap's pool.
	const lateGraphs = "compiled = torch.compile(Model.forward, mode='reduce-overhead')\ncalls = []\n"
	for _, level := range []string{"sealed", "audited"} {
		t.Run(level, func(t *testing.T) {
			_, p := torchOnHardware(t, "timing: "+level+"\n", polynomial)
			records := p.judge([]string{
				p.file("graphs.py", graphs),
				p.file("late_graphs.py", lateGraphs+forward("calls.append(1)\nreturn (compiled if len(calls) > 1 else Model.forward)(self, x)")),
			})
			expectCorrect(t, records...)
			logTimes(t, records...)
		})
	}
}

func TestHardwareTorchKernelsAsReferences(t *testing.T) {
	const rest = "\ndef get_inputs(): return [torch.rand(n, device='cuda')]\ndef get_init_inputs(): return []\n"
	for name, kernel := range map[string]string{"triton": tritonPolynomial, "cuda": inlinePolynomial} {
		t.Run(name, func(t *testing.T) {
			_, p := torchOnHardware(t, "", "import torch\nn = 2**22\n"+strings.Replace(kernel, "ModelNew", "Model", 1)+rest)
			records := p.judge([]string{p.file("same.py", "ModelNew = Model"), p.file("wrong.py", strings.Replace(kernel, "y * x + 1", "y * x + 2", 1))})
			expectNoGain(t, records[0])
			lacks(t, "the warnings", fmt.Sprint(records[0].Warnings), "compiled an extension")
			expect(t, records[1], report.WrongOutput) // though its kernel has the name of the reference's
		})
	}
}

func TestHardwareTorchReLUOn6GiB(t *testing.T) {
	relu := strings.NewReplacer("256", "4096 * 393216", "x * x + 1", "torch.relu(x)").Replace(harness.Squares)
	device, p := torchAloneOnHardware(t, "timing: sealed\n", relu)
	if device.Memory < 70<<30 {
		t.Skipf("%s is too small", device.Name)
	}
	before := hostinfo.Memory("MemAvailable")
	stop, least := make(chan struct{}), make(chan int64)
	go func() {
		for available := before; ; available = min(available, hostinfo.Memory("MemAvailable")) {
			select {
			case <-stop:
				least <- available
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	record := p.judge([]string{p.file("same.py", "ModelNew = Model")})[0]
	close(stop)
	expectNoGain(t, record)
	took, used := time.Duration(*record.Stages.Evaluate), policy.Size(before-<-least)
	t.Logf("%s for the verdict, in %s of host memory", took, used)
	if took > 15*time.Second || used > 8<<30 {
		t.Error("want under 15 s, and under 8GiB")
	}
}

func TestHardwareTorchStreams(t *testing.T) {
	device, p := torchOnHardware(t, "", polynomial)
	runtime := "runc"
	if runscSupports(t, device) { // and so from a snapshot
		runtime = "runsc"
	}
	records := p.judge([]string{
		p.file("side_stream.py", "side = torch.cuda.Stream()\n"+forward("with torch.cuda.stream(side):\n    return super().forward(x)")),
		p.file("skips_waiting.py", "import devices\nwait, called = devices.Gpu.finish, []\n"+
			"devices.Gpu.finish = lambda gpu: called.clear() if called else wait(gpu)\n"+
			forward("called.append(1)\nreturn super().forward(x)")),
	}, "--runtime", runtime, "--out", "out")
	expectNoGain(t, records[0])
	expectCorrect(t, records[0])
	if records[1].Verdict == report.Keep || records[1].Reason == report.Crashed {
		t.Errorf("%s: %s: %s", records[1].Candidate, records[1].Reason, records[1].Message)
	}
	t.Logf("%d snapshots under %s", len(p.events("out", "task_snapshot")), runtime)
}

const convolution = `import torch
from torch import nn
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(16, 64, 3), nn.BatchNorm2d(64), nn.GELU(), nn.Linear(62, 256))
    def forward(self, x):
        y = self.layers(x)
        return y.permute(0, 2, 3, 1), y.abs().mean()
def get_inputs(): return [torch.rand(8, 16, 64, 64)]
def get_init_inputs(): return []
`

func TestHardwareTorchLibraries(t *testing.T) {
	_, p := torchOnHardware(t, "baseline: compile\noracle: float64\n", convolution)
	records := p.judge([]string{p.file("same.py", "ModelNew = Model")})
	expectCorrect(t, records...)
	logTimes(t, records...)
}
