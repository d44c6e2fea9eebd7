#!/bin/bash
# A Slurm epilog that removes the copies which the job's user has on this node, and which no other job uses.
# Files that datastage did not write, or that have been changed since, stay.
#
# Edit the two settings, install this on every node, and name it in slurm.conf:
#
#   Epilog=/etc/slurm/datastage-epilog.sh
set -uo pipefail

datastage=/usr/local/bin/datastage
directories=(/local) # Copies are found down to three levels below each.

export PATH=/usr/local/bin:/usr/bin:/bin # It must lead to squeue.

# As the user, since the user controls every path below. The job's id says that its own holds are over.
as_user() {
  setpriv --reuid "$SLURM_JOB_UID" --regid "$SLURM_JOB_GID" --init-groups \
    env -i PATH="$PATH" SLURM_JOB_ID="$SLURM_JOB_ID" ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} "$@"
}

cd / || exit 0
mapfile -d '' states < <(as_user find -H "${directories[@]}" -xdev -maxdepth 4 -type d -uid "$SLURM_JOB_UID" \
  \( -name '.*.datastage' -o -name ".*datastage-$SLURM_JOB_UID" \) -prune -print0 2>/dev/null | sort -rz)
for state in "${states[@]}"; do
  as_user "$datastage" --bind off --timeout 30 --remove "$state" 2>&1 | logger -t datastage-epilog
done

exit 0 # Any other status would drain the node.
