version: 1
language: torch
reference: reference.py
backward: true
window_data: 1MiB
rounds: 5
min_speedup: 0
