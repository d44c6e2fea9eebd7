#!/usr/bin/env bash
# Stages SOURCE as DEST on every node, then runs COMMAND on every task with DATASET set to DEST.
#
#   sbatch -N 16 --ntasks-per-node 8 stage-then-train.sbatch [--DATASTAGE_OPTION=VALUE]... SOURCE DEST COMMAND...
#
# DEST is a mirror: what earlier runs staged there and SOURCE lacks is removed, unless --keep is given.
# After preemption Slurm starts it again, and datastage copies only what a node lacks.
#SBATCH --job-name=stage-then-train
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
options=()
while [[ ${1:-} == -* ]]; do options+=("$1") && shift; done
[[ " ${options[*]} " == *' --keep '* ]] || options+=(--delete)
if (($# < 3)); then
  echo "usage: sbatch [OPTION]... stage-then-train.sbatch [--DATASTAGE_OPTION=VALUE]... SOURCE DEST COMMAND..." >&2
  exit 2
fi
source=$1
export DATASET=$2
shift 2
most_failures=3
errors=$(mktemp)
failures=datastage-$SLURM_JOB_ID.failures # One line for each attempt that failed.

# datastage ends all its ranks with one status. Were Slurm to kill them, srun would report 137 in its place.
{ srun --kill-on-bad-exit=0 datastage -r -T "${options[@]}" -- "$source" "$DATASET" 2>&1 >&3 | tee "$errors" >&2; } 3>&1
status=$?
hosts=$(sed -nE 's/^(datastage: error|datastage: other errors|  likewise) on ([^ ]+).*/\2/p' "$errors" | paste -sd,)
rm -f "$errors"

case $status in
  0) rm -f "$failures" && exec srun "$@" ;;
  4) ;;                    # These hosts' own storage failed.
  5 | 137 | 143) hosts= ;; # A stall, the network, or a killed rank: no host is known to be at fault.
  *) exit "$status" ;;     # Wrong usage or an unreadable source: trying again cannot help.
esac

echo "exit $status $hosts" >>"$failures"
if (($(wc -l <"$failures") >= most_failures)); then
  echo "staging has failed $most_failures times; giving up" >&2
  exit "$status"
fi
if [[ $hosts ]] && ((SLURM_JOB_NUM_NODES > 1)) &&
  (($(scontrol show hostnames "$hosts" | sort -u | wc -l) >= SLURM_JOB_NUM_NODES)); then
  echo "every node failed, so other nodes would too; giving up" >&2
  exit "$status"
fi

# Only a waiting job's exclusions can change, so this script has to outlive the requeue's SIGTERM.
echo "requeueing${hosts:+ without $hosts}" >&2
excluded=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %x)
trap '' TERM
scontrol requeue "$SLURM_JOB_ID" &&
  [[ $hosts ]] && scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="${excluded:+$excluded,}$hosts"
exit "$status"
