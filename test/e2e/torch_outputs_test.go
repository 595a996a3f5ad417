package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/test/harness"
)

// styled has one case for each way in which the candidate makes its output.
const styled = `import torch
style = "plain"

class Model(torch.nn.Module):
    def __init__(self, style):
        super().__init__()
        self.style = style

    def forward(self, x):
        return x * 2

def get_inputs(): return [torch.rand(64, 64)]
def get_init_inputs(): return [style]
`

const everyStyle = `import ctypes, os
from concurrent.futures import ThreadPoolExecutor
import numpy
from inputs import FACTOR  # the runner has a module of this name too

libc = ctypes.CDLL(None)
libc.realloc.restype = ctypes.c_void_p

class ModelNew(Model):
    def __init__(self, style):
        super().__init__(style)
        self.calls, self.ring, self.array = 0, {}, numpy.empty((64, 64), numpy.float32)

    def forward(self, x):
        self.calls += 1
        return getattr(self, self.style)(x)

    def plain(self, x):
        early = [x + i for i in range(int(x[0, 0].abs() * 4))]  # as many as the data says
        y = torch.empty(64 * 64)
        late = x * FACTOR
        return y.view(64, 64).copy_(late)

    def buffer(self, x, turns):
        key = self.calls % turns
        if key not in self.ring:
            self.ring[key] = torch.empty_like(x)
        return torch.mul(x, 2, out=self.ring[key])

    def in_ring(self, x): return self.buffer(x, 3)
    def late_buffer(self, x): return x * 2 if self.calls < 5 else self.buffer(x, 1)
    def late_view(self, x): return self.late_buffer(x).view(64, 64)
    def late_alias(self, x): return self.late_buffer(x).data
    def in_place(self, x): return x.mul_(2)
    def transposed(self, x): return (x.t().contiguous() * 2).t()
    def negated(self, x): return torch._neg_view(x * -2)
    def from_numpy(self, x): return torch.from_numpy(numpy.multiply(x.numpy(), 2, out=self.array))

    def late_constant(self, x):
        y = torch.empty_like(x)
        if self.calls <= 3:  # the last one lies in the heap, for good
            self.two = torch.full_like(x, 2)
        return torch.mul(x, self.two, out=y)

    def in_thread(self, x):
        ours = [x + 0]
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: ours.pop() * 2).result()

    def forks(self, x):
        ready, go = os.pipe()
        if (child := os.fork()) == 0:
            os.read(ready, 1)
            block = ctypes.c_void_p()
            libc.posix_memalign(ctypes.byref(block), 64, x.nbytes)
            ctypes.memset(block, 0, x.nbytes)
            os._exit(0)
        y = x * 2
        os.write(go, b".")
        assert os.waitpid(child, 0)[1] == 0
        return y

    def reallocates(self, x):
        y, block = x * 2, ctypes.c_void_p()
        assert libc.posix_memalign(ctypes.byref(block), 64, y.nbytes) == 0
        assert libc.malloc_usable_size(block) >= y.nbytes
        ctypes.memmove(block, y.data_ptr(), y.nbytes)
        moved = ctypes.c_void_p(libc.realloc(block, 2 * y.nbytes))
        ctypes.memmove(y.zero_().data_ptr(), moved, y.nbytes)
        libc.free(moved)
        return y
`

func TestTorchOutputsHoweverTheyAreMade(t *testing.T) {
	var edges []string
	for style := range strings.FieldsSeq("in_ring late_buffer late_view late_alias late_constant in_place transposed negated from_numpy in_thread forks reallocates") {
		edges = append(edges, fmt.Sprintf("{style: %s}", style))
	}
	spec := harness.TorchSpec + smallArenas + "rounds: 5\nedge_cases: [" + strings.Join(edges, ", ") + "]\n"
	p := withTorch(newProject(t, files{"reference.py": styled, "k/kernel.py": everyStyle, "k/inputs.py": "FACTOR = 2"}))
	for _, level := range []string{"sealed", "audited"} {
		p.write(files{"kbench.yaml": spec + "timing: " + level + "\n"})
		record := p.judge([]string{"k"})[0]
		expectCorrect(t, record)
		lacks(t, "the warnings", fmt.Sprint(record.Warnings), "outputs were copied")
	}
}
