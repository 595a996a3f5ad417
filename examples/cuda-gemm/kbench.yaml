# C = A B against cuBLAS, which only the reference may link.
version: 1
language: cuda
reference: {path: reference.cu, build: {flags: [-lcublas]}}
entry: gemm # extern "C" void gemm(const float *a, const float *b, float *c, int m, int n, int k)
min_speedup: 0 # keep whatever is correct, and see how close it comes
args:
  - {name: a, in: float32, shape: [m, k]}
  - {name: b, in: float32, shape: [k, n]}
  - {name: c, out: float32, shape: [m, n]}
  - {name: m, scalar: int32}
  - {name: n, scalar: int32}
  - {name: k, scalar: int32}
cases:
  - {m: 2048, n: 2048, k: 1024}
edge_cases:
  - {m: 33, n: 65, k: 17}
