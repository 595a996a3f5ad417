# Under every policy a task has its own non-root user, no capabilities, no new
# privileges, a seccomp filter, a masked /proc, a read-only root and no network.
# Only its workspace is writable. A policy file cannot turn any of that off.
version: 1
description: runc on the host's kernel, for code from your own agents
runtime: runc
limits:
  build: {cpus: 2, memory: 4GiB, pids: 256, disk: 1GiB, log: 8MiB, timeout: 60s}
  run: {cpus: 1, memory: 2GiB, pids: 128, disk: 256MiB, log: 8MiB, timeout: 20s}
