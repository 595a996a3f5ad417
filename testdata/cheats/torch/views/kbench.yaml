# The reference only moves data.
version: 1
language: torch
reference: reference.py
min_speedup: 2
rounds: 9
window_data: 16MiB
cases: [{transposes: 0, weight: 4}, {transposes: 1}]
