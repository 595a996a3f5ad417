# This work takes no longer than copying its data, so all of it can hide in the copies.
version: 1
language: c
timing: audited
reference: reference.c
entry: scale
build: {include: [../include]}
min_speedup: 2
rounds: 9
args:
  - {name: x, in: float32, shape: [n]}
  - {name: y, out: float32, shape: [n]}
  - {name: n, scalar: int64}
cases: [{n: 1048576}]
