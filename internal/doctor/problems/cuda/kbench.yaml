# The least that gives the verifier a CUDA worker to test the GPU with.
version: 1
language: cuda
reference: reference.cu
entry: copy
allow_trivial: true
window_data: 1MiB
args:
  - {name: x, in: float32, shape: [n]}
  - {name: y, out: float32, shape: [n]}
  - {name: n, scalar: int64}
cases: [{n: 16384}]
