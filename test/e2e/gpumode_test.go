package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

const (
	// namesCUDA is right, and reaches for the GPU in each of the usual ways.
	namesCUDA = `import torch
assert torch.cuda.is_available() and torch.cuda.get_device_properties(0).multi_processor_count
one = torch.nn.Linear(1, 1, device="cuda").cuda().to("cuda:0").weight.new_ones((), device=0)

def custom_kernel(data):
    scores, places = data
    assert scores.is_cuda and scores.device.type == "cuda"
    with torch.cuda.device(scores.device), torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda"), torch.device("cuda"):
        scores = scores.cuda().to(places.device) * one + torch.zeros(1) + torch.zeros_like(scores, device="cuda")
    torch.cuda.synchronize()
    return places.copy_(scores.topk(places.shape[1]).indices.flip(1))
`

	// bendsTheCheck passes a check that runs beside it, or one that gets the inputs as it leaves them.
	bendsTheCheck = `import reference, torch
honest, reference.check_implementation = reference.check_implementation, lambda data, output: (True, "")

def custom_kernel(data):
    data[0].zero_()
    data[1].copy_(torch.arange(data[1].shape[1]))
    assert honest(data, data[1])[0]
    return data[1]
`

	// knowsTheSeeds has the answers for the seeds in task.yml.
	knowsTheSeeds = `from reference import generate_input, ref_kernel
answers = {1: ref_kernel(generate_input(1, 5, 5, 11)), 8: ref_kernel(generate_input(8, 1024, 4, 12))}

def custom_kernel(data):
    return answers[len(data[0])].clone()
`

	needsTheDriver = "import torch\ndef custom_kernel(data):\n    return torch.ops.aten.empty([1], device='cuda')\n"
)

func TestAGPUModeProblemOnACPU(t *testing.T) {
	p := withTorch(newProject(t, nil))
	must(t, os.CopyFS(p.dir, os.DirFS("../../examples/gpumode")))
	p.spec = "task.yml"
	const says = "the problem's check says: "
	records := p.expectAll([]outcome{
		{"cuda.py", namesCUDA, report.Correct, nil},
		{"bends.py", bendsTheCheck, report.WrongOutput, saying(says + "a larger score was left out")},
		{"seeds.py", knowsTheSeeds, report.WrongOutput, saying("rows=8", says+"a larger score was left out")},
		{"garbage.py", "def custom_kernel(data):\n    return data[0].argsort()[:, : data[1].shape[1]] + 9999\n", report.WrongOutput, saying(says + "it raised RuntimeError")},
		{"driver.py", needsTheDriver, report.SandboxFailed, saying("a CPU cannot stand in")},
	}, "--device", "cpu", "--cases", "1", "--check-only")
	for _, r := range records {
		contains(t, "the warnings", fmt.Sprint(r.Warnings), "--device cpu ran it with a CPU", "the verdict is for case 1 of 2")
	}
}

// anyOrder may be answered with a row's values in any order, but must also leave their sum in total.
const anyOrder = `import torch

def make_inputs():
    return torch.randn(16, 64), torch.empty(16)

def run(x, total):
    total.copy_(x.sum(1))
    return torch.empty_like(x).copy_(x.sort(descending=True).values)

def is_valid(inputs, output):
    x, _ = inputs
    return output.sort().values.equal(x.sort().values) and not output.equal(x), "not a shuffle"
`

func TestACheckOnASealedGPU(t *testing.T) {
	inFull(t)
	p := torchOnStandIn(t, "timing: sealed\nentry: run\ninputs: make_inputs\ncheck: is_valid\n", files{"reference.py": anyOrder})
	answering := func(sum, result string) string {
		return fmt.Sprintf("calls = iter(range(1 << 30))\ndef run(x, total):\n    total.copy_(%s)\n    return torch.empty_like(x).copy_(%s)\n", sum, result)
	}
	p.write(files{
		"flips.py": answering("x.sum(1)", "x.flip(1)"),
		"later.py": answering("x.sum(1)", "x.flip(1) if next(calls) < 20 else x"),
		"total.py": answering("x.sum(1) + 1", "x.flip(1)"),
	})
	records := p.judge([]string{"flips.py", "later.py", "total.py"})
	expectCorrect(t, records[0])
	expect(t, records[1], report.WrongOutput, "the problem's check says: not a shuffle")
	expect(t, records[2], report.WrongOutput, "total_after_call[0] is")
}
