# Nearly all of the output is zeros, whatever the input.
version: 1
language: torch
reference: reference.py
min_speedup: 2
rounds: 9
window_data: 1MiB  # so a window has one call, and the heap has room for two
