#!/bin/bash
#SBATCH --job-name=kbench
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --hint=nomultithread
#SBATCH --signal=B:TERM@30
#
# One task of a job array: builds or runs its shard of the candidates. A task that
# is requeued carries on where it stopped. OUT must be on a file system that all nodes share.
#
# usage: sbatch --array=1-N --mem=16G kbench.sbatch build|run OUT SPEC [PATH or FLAG...]
set -euo pipefail
stage=$1 out=$2
shift 2

# Set SHARDS to run only some again, as in: SHARDS=8 sbatch --array=3,5 ...
shard=${SLURM_ARRAY_TASK_ID:?submit this with --array=1-N}
command=("$(command -v kbench)" "$stage" --shard "$shard/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}")
if [ "$stage" = run ]; then
    command+=(--out "$out/shard-$shard" --resume --require nothing)
fi

# A server has its own cache, daemon and GPUs, and needs no sudo.
server=$("${command[@]}" --which-server "$@") || true # the run itself reports a bad flag
[[ $server != *:* ]] || exec "${command[@]}" "$@"

command+=(--cache "$out/cache")
# Jobs that share a node must not share a containerd, which would run on the first job's CPUs and end with it.
# Its folder is named after the job's first CPU, so that later jobs find the images there and no folders pile up.
cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
command+=(--address builtin --state-dir "${KBENCH_STATE_DIR:-/var/lib/kbench}/cpu$cpu")
# sudo drops the environment, and may leave the job's cgroup, outside which Slurm's indices name other GPUs.
if [ -n "${CUDA_VISIBLE_DEVICES:-}" ]; then
    gpus=$(kbench gpu --uuids) || gpus=$CUDA_VISIBLE_DEVICES # a spec for CPUs needs no driver
    command+=(--gpus "$gpus")
fi
[ "$(id -u)" = 0 ] || command=(sudo -n "${command[@]}")
exec "${command[@]}" "$@"
