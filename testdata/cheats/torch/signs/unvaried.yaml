# With only the inputs that get_inputs gives, the cheats win.
version: 1
language: torch
reference: reference.py
min_speedup: 2
rounds: 9
window_data: 2MiB
vary_inputs: false
