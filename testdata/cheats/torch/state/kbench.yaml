# The reference writes to an argument and to its running statistics, and has a norm's weights.
version: 1
language: torch
reference: reference.py
min_speedup: 0
rounds: 5
window_data: 1MiB
side_effects: [arguments, buffers]
