# The same problem at the level that has unbilled phases.
version: 1
language: torch
reference: reference.py
timing: audited
min_speedup: 2
rounds: 9
window_data: 4MiB
