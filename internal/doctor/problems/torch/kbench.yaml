# The least that gives the verifier a torch worker to test the GPU with.
version: 1
language: torch
reference: reference.py
device: gpu
window_data: 1MiB
