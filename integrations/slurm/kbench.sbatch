#!/bin/bash
#SBATCH --job-name=kbench
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --signal=B:TERM@30
#
# One task of a job array: builds or runs its shard of the candidates. A task that
# is requeued carries on where it stopped. OUT must be on a file system that all nodes share.
#
# usage: sbatch --array=1-N kbench.sbatch build|run OUT SPEC [PATH or FLAG...]
set -euo pipefail
stage=$1 out=$2
shift 2

# Set SHARDS to run only some again, as in: SHARDS=8 sbatch --array=3,5 ...
shard=${SLURM_ARRAY_TASK_ID:?submit this with --array=1-N}
command=("$(command -v kbench)" "$stage" --shard "$shard/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}" --cache "$out/cache")
if [ "$stage" = run ]; then
    command+=(--out "$out/shard-$shard" --resume --require nothing)
    # sudo drops the environment, and with it the GPUs that Slurm chose.
    [ -z "${CUDA_VISIBLE_DEVICES:-}" ] || command+=(--gpus "$CUDA_VISIBLE_DEVICES")
fi
[ "$(id -u)" = 0 ] || command=(sudo -n "${command[@]}")
exec "${command[@]}" "$@"
