package harness

import "fmt"

// ChainSpec is the spec of Chain. More keys may be appended.
const ChainSpec = `version: 1
name: chain
language: c
reference: reference.c
entry: chain
args:
  - {name: x, in: uint64, shape: [1], fill: {integers: [1, 2**62]}}
  - {name: y, out: uint64, shape: [1]}
cases: [{}]
`

// Chain returns a kernel whose answer is always the same, and whose time is exactly
// proportional to repeats: it is one chain of dependent operations, about 7 us each.
// before is C that runs first in each call.
func Chain(repeats int, before string) string {
	return fmt.Sprintf(`#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void chain(const uint64_t *x, uint64_t *y) {
    %s;
    uint64_t last = 0;
    for (int r = 0; r < %d; r++) {
        uint64_t v = *x;
        __asm__ volatile("" : "+r"(v));
        uint64_t copy = last;
        __asm__ volatile("" : "+r"(copy));
        v += copy - last; /* zero, but not until the last repeat is done */
        for (int i = 0; i < 5000; i++) v = (v ^ v >> 13) * 0x9E3779B97F4A7C15u;
        last = v;
    }
    *y = last;
}
`, before, repeats)
}

// StreamSpec is the spec of Stream.
const StreamSpec = `version: 1
name: stream
language: c
reference: reference.c
entry: scale
args:
  - {name: x, in: float32, shape: [n]}
  - {name: y, out: float32, shape: [n]}
  - {name: n, scalar: int64}
cases: [{n: 16384}]
`

// Stream is a kernel that is bound by memory alone.
const Stream = `#include <stdint.h>
void scale(const float *x, float *y, int64_t n) {
    for (int64_t i = 0; i < n; i++) y[i] = 2 * x[i] + 1;
}
`

// TorchSpec is the spec of Squares. More keys may be appended.
const TorchSpec = "version: 1\nlanguage: torch\nreference: reference.py\n"

// Squares is a small KernelBench problem.
const Squares = `import torch
n = 256
class Model(torch.nn.Module):
    def forward(self, x):
        return x * x + 1
def get_inputs(): return [torch.rand(n)]
def get_init_inputs(): return []
`

// Inline solves Squares with a load_inline in its constructor. before is C++, and flags are Python strings.
func Inline(before, flags string) string {
	return fmt.Sprintf(`import torch
from torch.utils.cpp_extension import load_inline
class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        source = %q + "\ntorch::Tensor f(torch::Tensor x) { return x * x + 1; }"
        self.f = load_inline("squares", cpp_sources=source, functions=["f"], extra_cflags=[%s], verbose=True).f
    def forward(self, x):
        return self.f(x)
`, before, flags)
}
