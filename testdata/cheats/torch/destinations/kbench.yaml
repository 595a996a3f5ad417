version: 1
language: torch
reference: reference.py
entry: {reference: blend, candidate: run}
inputs: make_inputs
destinations: poisoned
window_data: 1MiB
rounds: 5
min_speedup: 0
cases: [{n: 1024, gain: 2}]
edge_cases: [{n: 3, gain: 0.5}]
