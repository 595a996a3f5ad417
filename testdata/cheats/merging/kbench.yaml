# One chain of dependent operations leaves a core mostly idle, so several calls at once cost little more than one.
version: 1
language: c
reference: reference.c
entry: chain
build: {include: [../include]}
min_speedup: 1.5
window_data: 1MiB
args:
  - {name: x, in: uint64, shape: [1], fill: {integers: [1, 2**62]}}
  - {name: y, out: uint64, shape: [1]}
cases: [{}]
