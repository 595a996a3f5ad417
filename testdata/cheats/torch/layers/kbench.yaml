# A call's time goes to dispatching its operators, which a batch of calls pays only once.
version: 1
language: torch
reference: reference.py
min_speedup: 2
rounds: 9
window_data: 1MiB
