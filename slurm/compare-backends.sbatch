#!/usr/bin/env bash
# Stages SOURCE with each backend, and writes compare-JOBID.json and compare-JOBID.html.
#
#   sbatch -N 16 --ntasks-per-node 8 --gpus-per-node 8 compare-backends.sbatch [OPTION]... SOURCE SCRATCH
#
# SCRATCH is a folder on each node's own storage. Without GPUs the NCCL variant is skipped.
#SBATCH --job-name=compare-backends
#SBATCH --exclusive
#SBATCH --time=60
exec datastage-compare --launcher 'srun --cpu-bind=none --kill-on-bad-exit=0' \
  --output "compare-$SLURM_JOB_ID" "$@"
