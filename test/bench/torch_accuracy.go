package main

import (
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/test/harness"
)

// products is a problem whose reference does all of its work twice. Its data is small beside its
// work, because kbench's inputs and outputs are out of the cache and a plain loop's are not.
const products = `import torch
rows, width, layers = %d, %d, %d
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(2 * torch.rand(width, width) / width)
    def once(self, x):
        for _ in range(layers):
            x = torch.relu(x @ self.weight)
        return x
    def forward(self, x):
        self.once(x)
        return self.once(x)
def get_inputs(): return [torch.rand(rows, width)]
def get_init_inputs(): return []
`

const halfOfProducts = "class ModelNew(Model):\n    def forward(self, x):\n        return self.once(x)\n"

// plainLoop prints the reference's seconds per call and the speedup, from loops of about 3 ms that take turns.
const plainLoop = `
import statistics, time
torch.set_grad_enabled(False)
torch.set_num_threads(1)
(x,), models = get_inputs(), [Model(), ModelNew()]
def seconds(model, calls):
    start = time.perf_counter()
    for _ in range(calls):
        model(x)
    return (time.perf_counter() - start) / calls
calls = max(round(0.003 / min(seconds(models[0], 3) for _ in range(3))), 1)
rounds = [(seconds(models[0], calls), seconds(models[1], 2 * calls)) for _ in range(61)]
print(statistics.median(a for a, _ in rounds), statistics.median(a / b for a, b in rounds))
`

// accuracyTorch has operations of about 30 us, 1 ms and 30 ms on one core.
func (b *bench) accuracyTorch() {
	const verdicts, tolerance = 7, 0.05
	b = b.withTorch()
	for _, size := range [][3]int{{8, 32, 3}, {64, 128, 14}, {256, 512, 10}} {
		reference := fmt.Sprintf(products, size[0], size[1], size[2])
		dir := b.project(map[string]string{
			"kbench.yaml": harness.TorchSpec, "reference.py": reference, "half.py": halfOfProducts, "same.py": "ModelNew = Model",
		})
		seconds, truth := timePlainly(reference + halfOfProducts)
		records, _ := b.evaluate(dir, slices.Repeat([]string{"half.py"}, verdicts))
		all, operation := speedups(records), fmt.Sprintf("torch, %.3g ms a call", 1000*seconds)
		b.report("a true 2x, "+operation, "within 5% of a loop", math.Abs(median(all)/truth-1) <= tolerance,
			"%.3fx against %.3fx (%d verdicts, %.2f to %.2f)", median(all), truth, len(all), slices.Min(all), slices.Max(all))
		b.neverKept("identical code, "+operation, dir, 1, "same.py", "runc")
	}
}

// timePlainly runs both models in one process, whose heap stays warm.
func timePlainly(models string) (seconds, speedup float64) {
	script := exec.Command(built("torch/bin/python"), "-c", models+plainLoop)
	script.Env = []string{"OMP_NUM_THREADS=1", "MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=4294967296"}
	out, err := script.Output()
	must(err)
	fields := strings.Fields(string(out))
	seconds, err = strconv.ParseFloat(fields[0], 64)
	must(err)
	speedup, err = strconv.ParseFloat(fields[1], 64)
	must(err)
	return seconds, speedup
}
