# The model does little, and returns so many outputs that most of a call's time is the runner's.
version: 1
language: torch
reference: reference.py
min_speedup: 2
window_data: 4MiB
