#!/usr/bin/env bash
# Checks by the port counters that each rank's traffic takes its own NIC, and keeps the figures as JSON.
#
#   sbatch -N 2 --ntasks-per-node NICS check-binding.sbatch [DATASTAGE_OPTION]...
#
# The counters see all traffic on a port, so the job takes whole nodes.
#SBATCH --job-name=check-binding
#SBATCH --exclusive
#SBATCH --time=10
exec srun --cpu-bind=none --kill-on-bad-exit=0 datastage --check-binding --report "binding-$SLURM_JOB_ID.json" "$@"
