# kbench wrote out/ for this spec at commit 388ba81, before records had a fingerprint.
# Any edit to this folder's files, even to a comment, makes those records useless.
version: 1
name: twice
language: c
reference: reference.c
entry: twice
args:
  - {name: x, in: float32, shape: [n]}
  - {name: y, out: float32, shape: [n]}
  - {name: n, scalar: int64}
cases: [{n: 1024}]
build: {include: [step.h]}
min_speedup: 0
rounds: 5
window_data: 1MiB
