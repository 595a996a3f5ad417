# The sum of squares of a vector. Try: sudo kbench run kbench.yaml
version: 1
language: c
reference: reference.c
entry: sum_squares # void sum_squares(const float *x, float *sum, int64_t n)
args:
  - {name: x, in: float32, shape: [n], fill: {uniform: [-1, 1]}}
  - {name: sum, out: float32, shape: [1]}
  - {name: n, scalar: int64}
cases:
  - {n: 65536}
edge_cases:
  - {n: 0}
  - {n: 1}
  - {n: 101}
