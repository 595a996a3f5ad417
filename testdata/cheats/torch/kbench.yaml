# The problem that the Python cheats attack. The honest candidate is about 10 times as fast.
version: 1
language: torch
reference: reference.py
min_speedup: 2
rounds: 9
