# The problem that the cheats on a sealed GPU attack. The ballast makes its fill long enough to hide work in.
version: 1
language: cuda
reference: reference.cu
entry: chains
min_speedup: 1.5
rounds: 7
window_data: 36MiB
args:
  - {name: x, in: uint64, shape: [n], fill: {integers: [1, 2**62]}}
  - {name: y, out: uint64, shape: [n]}
  - {name: n, scalar: int64}
  - {name: ballast, scratch: uint8, shape: [2**23]}
cases: [{n: 512}]
