# The same problem at the audited level.
version: 1
language: c
reference: reference.c
entry: kernel
build: {include: [include]}
min_speedup: 2
rounds: 12
limits: {build: {timeout: 20s}, run: {timeout: 10s}}
args:
  - {name: x, in: float32, shape: [n]}
  - {name: bias, in: float32, shape: [n]}
  - {name: y, out: float32, shape: [n]}
  - {name: n, scalar: int64}
  - {name: scale, scalar: float32}
cases:
  - {n: 4096, scale: 1}
  - {n: 512, scale: 1}
edge_cases:
  - {n: 1001, scale: 1e-6}
timing: audited
window_data: 2MiB
