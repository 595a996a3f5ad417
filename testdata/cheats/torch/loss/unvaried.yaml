# With only the inputs that get_inputs gives, and a tolerance of the spec's own, the cheat passes.
version: 1
language: torch
reference: reference.py
precision: bfloat16
min_speedup: 0
rounds: 5
window_data: 2MiB
vary_inputs: false
tolerance: {rtol: 0.2, atol: 0}
