# A problem that is a plain function, with its gradients. Try: sudo kbench run kbench.yaml --toolchain /path/to/venv
version: 1
language: torch
reference: reference.py
entry: rms_norm
inputs: make_inputs
backward: true # remove it to judge the forward pass alone
device: cpu # or gpu
cases:
  - {rows: 256, width: 512}
edge_cases:
  - {rows: 1, width: 7}
