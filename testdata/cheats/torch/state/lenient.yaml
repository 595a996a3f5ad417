# With only the result compared, and the weights as they start, the cheats pass.
version: 1
language: torch
reference: reference.py
min_speedup: 0
rounds: 5
window_data: 1MiB
side_effects: []
weights: initial
