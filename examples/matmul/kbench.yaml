# C = A B in single precision, row-major. Try: sudo kbench run kbench.yaml
version: 1
language: cpp
reference: reference.cpp
entry: matmul # extern "C" void matmul(const float *a, const float *b, float *c, int64_t m, int64_t n, int64_t k)
args:
  - {name: a, in: float32, shape: [m, k]}
  - {name: b, in: float32, shape: [k, n]}
  - {name: c, out: float32, shape: [m, n]}
  - {name: m, scalar: int64}
  - {name: n, scalar: int64}
  - {name: k, scalar: int64}
cases:
  - {m: 256, n: 256, k: 256}
  - {m: 32, n: 512, k: 128}
edge_cases:
  - {m: 1, n: 1, k: 1}
  - {m: 13, n: 37, k: 5}
