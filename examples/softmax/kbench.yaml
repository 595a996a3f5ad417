# Row-wise softmax. Try: sudo kbench run kbench.yaml
version: 1
language: c
reference: reference.c
entry: softmax # void softmax(const float *x, float *y, int64_t rows, int64_t cols)
args:
  - {name: x, in: float32, shape: [rows, cols], fill: {normal: [0, 2]}}
  - {name: y, out: float32, shape: [rows, cols]}
  - {name: rows, scalar: int64}
  - {name: cols, scalar: int64}
cases: # checked and timed
  - {rows: 256, cols: 1024}
edge_cases: # checked only
  - {rows: 3, cols: 7}
  - {rows: 1, cols: 1}
  - {name: large-logits, rows: 4, cols: 100, fill: {x: {normal: [200, 2]}}}
