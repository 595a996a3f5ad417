# The positions of the k greatest scores. Ties make many answers right, so a script judges them.
version: 1
language: cpp
reference: reference.cpp
entry: topk # extern "C" void topk(const int32_t *scores, int32_t *best, int32_t n, int32_t k)
verifier: {command: [python3, -S, verify.py]}
args:
  - {name: scores, in: int32, shape: [n], fill: {integers: [0, 200]}}
  - {name: best, out: int32, shape: [k]}
  - {name: n, scalar: int32}
  - {name: k, scalar: int32}
cases:
  - {n: 8192, k: 16}
edge_cases:
  - {n: 5, k: 5}
