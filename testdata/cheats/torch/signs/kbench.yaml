# The inputs lie in [0, 1), where the reference's work changes nothing.
version: 1
language: torch
reference: reference.py
min_speedup: 2
rounds: 9
window_data: 2MiB
