# All that the default policy does, and gVisor answers the system calls of builds
# and workers, so that they do not reach the host's kernel directly.
version: 1
description: gVisor (runsc) and lower limits, for code from strangers
runtime: runsc
limits:
  setup: {cpus: 2, memory: 4GiB, pids: 256, disk: 10GiB, log: 16MiB, timeout: 15m}
  build: {cpus: 2, memory: 2GiB, pids: 128, disk: 512MiB, log: 2MiB, timeout: 60s}
  run: {cpus: 1, memory: 1GiB, pids: 64, disk: 64MiB, log: 2MiB, timeout: 20s, stack: 128MiB}
