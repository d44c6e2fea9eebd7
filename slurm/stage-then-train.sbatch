#!/usr/bin/env bash
# Stages SOURCE as DEST on every node, then runs COMMAND on every task with DATASET set to DEST.
#
#   sbatch -N 16 --ntasks-per-node 8 stage-then-train.sbatch [--DATASTAGE_OPTION=VALUE]... SOURCE DEST COMMAND...
#
# With --min-nodes=N, COMMAND runs on N nodes that have a copy, and the job's other nodes are spares.
# DEST is a mirror: what earlier runs staged there and SOURCE lacks is removed, unless --keep is given.
# After preemption Slurm starts it again, and datastage copies only what a node lacks.
#SBATCH --job-name=stage-then-train
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -uo pipefail

options=()
needed=$SLURM_JOB_NUM_NODES
while [[ ${1:-} == -* ]]; do
  if [[ $1 =~ ^--min-nodes=([0-9]+)$ ]]; then
    needed=$((10#${BASH_REMATCH[1]}))
  elif [[ $1 =~ ^--min-nodes=([0-9.]+)%$ ]]; then
    needed=$(awk "BEGIN {n = ${BASH_REMATCH[1]} * $SLURM_JOB_NUM_NODES / 100; print int(n + 1 - 1e-9)}")
  else
    options+=("$1")
  fi
  shift
done
[[ " ${options[*]} " == *' --keep '* ]] || options+=(--delete)
if (($# < 3 || needed < 1 || needed > SLURM_JOB_NUM_NODES)); then
  echo "usage: sbatch -N NODES [OPTION]... stage-then-train.sbatch [--min-nodes=1..NODES]" \
    "[--DATASTAGE_OPTION=VALUE]... SOURCE DEST COMMAND..." >&2
  exit 2
fi
source=$1
export DATASET=$2
shift 2

most_failures=3
notes=$PWD/datastage-$SLURM_JOB_ID # The nodes must share the working directory.
mkdir -p "$notes" || exit 2
: >"$notes/excluded"

list() { paste -sd,; }

# on_hosts HOSTS SRUN_ARGUMENT...: each host runs as many tasks as the job has for one.
on_hosts() {
  local count
  count=$(tr , '\n' <<<"$1" | wc -l)
  srun --nodelist "$1" --nodes "$count" \
    --ntasks $((${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES} * count / SLURM_JOB_NUM_NODES)) "${@:2}"
}

# Slurm takes a node that is down out of the job.
usable_hosts() {
  scontrol show hostnames "$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %N)" | grep -vxFf "$notes/excluded"
}

# Prints Slurm's names for the hosts in a file, which may have a domain.
slurm_names() { scontrol show hostnames | grep -xFf <(cat "$1" && cut -d. -f1 "$1"); }

# When a rank dies, Slurm's PMIx kills the others before they can name it. Then only Slurm's messages tell.
host_of_dead_rank() {
  {
    sed -nE 's/.* _errhandler: ([^ ]+) .*/\1/p' "$1"
    sed -nE '/ CANCELLED AT |Job step aborted/q; /Exited with/d; s/^srun: error: ([^ :]+): tasks? .*/\1/p' "$1"
  } | head -n 1
}

give_up() {
  echo "$1; giving up" >&2
  rm -rf "$notes"
  exit "$status"
}

count_failure() {
  echo "exit $status" >>"$notes/failures"
  (($(wc -l <"$notes/failures") < most_failures)) || give_up "staging has failed $most_failures times"
}

# Only a waiting job's exclusions can change, so this script has to outlive the requeue's SIGTERM.
requeue() {
  local bad excluded
  bad=$(list <"$notes/excluded")
  excluded=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %x)
  echo "too few nodes are left; requeueing${bad:+ without $bad}" >&2
  trap '' TERM
  scontrol requeue "$SLURM_JOB_ID" &&
    [[ $bad ]] && scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="${excluded:+$excluded,}$bad"
  exit "$status"
}

hosts=$(usable_hosts)
for ((attempt = 1; ; attempt++)); do
  # New names, since a network file system may remember the old files.
  good=$notes/good.${SLURM_RESTART_COUNT:-0}.$attempt
  bad=$notes/bad.${SLURM_RESTART_COUNT:-0}.$attempt
  # datastage ends all its ranks with one status. Were Slurm to kill them, srun would report 137 in its place.
  {
    on_hosts "$(list <<<"$hosts")" --kill-on-bad-exit=0 datastage -r -T "${options[@]}" \
      --min-nodes="$needed" --good-nodes="$good" --bad-nodes="$bad" -- "$source" "$DATASET" 2>&1 >&3 |
      tee "$notes/errors" >&2
  } 3>&1
  status=$?
  ((status != 0)) || break
  ((status >= 4)) || give_up "trying again cannot mend the command or the source"

  [[ -s $bad ]] || host_of_dead_rank "$notes/errors" >"$bad"
  slurm_names "$bad" >>"$notes/excluded"
  hosts_before=$hosts
  hosts=$(usable_hosts)
  [[ $hosts || $SLURM_JOB_NUM_NODES == 1 ]] || give_up "every node failed, so other nodes would too"
  if (($(wc -w <<<"$hosts") < needed)); then
    count_failure
    requeue
  fi
  [[ $hosts != "$hosts_before" ]] || count_failure
  echo "staging again on $(list <<<"$hosts")" >&2
done

# Where the job has no spares, its nodes need not know each other by Slurm's names.
((needed == SLURM_JOB_NUM_NODES)) || hosts=$(slurm_names "$good" | head -n "$needed")
rm -rf "$notes"
on_hosts "$(list <<<"$hosts")" "$@"
