# A problem in KernelBench's form. Try: sudo kbench run kbench.yaml --toolchain /path/to/venv
version: 1
language: torch
reference: reference.py
device: cpu # or gpu
cases:
  - {rows: 128}
edge_cases:
  - {rows: 1, features: 7}
