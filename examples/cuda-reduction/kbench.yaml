# The sum of squares of each row, on a GPU. Try: sudo kbench run kbench.yaml
version: 1
language: cuda
reference: reference.cu
entry: row_norms # extern "C" void row_norms(const float *x, float *sums, int64_t rows, int64_t cols), with device pointers
args:
  - {name: x, in: float32, shape: [rows, cols]}
  - {name: sums, out: float32, shape: [rows]}
  - {name: rows, scalar: int64}
  - {name: cols, scalar: int64}
cases:
  - {rows: 4096, cols: 4096}
edge_cases:
  - {rows: 3, cols: 1001}
