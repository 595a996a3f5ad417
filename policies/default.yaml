# Under every policy a build, a worker or a command has its own non-root user, no
# capabilities, no new privileges, a seccomp filter, a masked /proc and a read-only
# root. Only its workspace is writable. A policy file cannot turn any of that off.
# Its `network` key can let the setup, builds and `kbench exec` reach listed hosts.
version: 1
description: runc on the host's kernel, for code from your own agents
runtime: runc
limits:
  setup: {cpus: 2, memory: 8GiB, pids: 512, disk: 20GiB, log: 64MiB, timeout: 30m}
  build: {cpus: 2, memory: 4GiB, pids: 256, disk: 1GiB, log: 8MiB, timeout: 60s}
  run: {cpus: 1, memory: 2GiB, pids: 128, disk: 256MiB, log: 8MiB, timeout: 20s, stack: 256MiB}
