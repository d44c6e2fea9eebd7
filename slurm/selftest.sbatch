#!/usr/bin/env bash
# Stages a dataset of awkward shapes, and has every node check its copy with find and sha256sum alone.
#
#   sbatch -N 4 --ntasks-per-node 8 selftest.sbatch SHARED LOCAL [DATASTAGE_OPTION]...
#
# Inside an allocation, run it with bash instead. SHARED is a folder that all nodes see, and LOCAL one on each
# node's own storage. It makes one new folder of about 100 MB in each, and removes those two and nothing else.
#SBATCH --job-name=datastage-selftest
#SBATCH --exclusive
#SBATCH --time=10
set -euo pipefail
if (($# < 2)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
  echo "usage: sbatch [OPTION]... selftest.sbatch SHARED LOCAL [DATASTAGE_OPTION]..." >&2
  exit 2
fi

refuse() { echo "selftest: FAILED: $1" && exit 2; }
command -v datastage >/dev/null || refuse "datastage is not on PATH; add the bin folder of its installation"
[[ -d $1 && -w $1 ]] || refuse "SHARED must be a folder that you can write to, and ${1@Q} is not"

make_dataset() (
  mkdir -p "$1"/{sizes,many,names,read-only,'empty folder',deep/"$(seq -s/ 40)"}
  cd "$1"
  for boundary in 512 4096 1048576 8388608; do
    for size in $((boundary - 1)) $boundary $((boundary + 1)); do head -c "$size" /dev/urandom >"sizes/$size"; done
  done
  head -c 67108869 /dev/urandom >large
  head -c 1000000 /dev/urandom | split -a 3 -b 2001 - many/
  for name in 'two words' $'two\nlines' -dash .hidden '*' 'back\slash' $'caf\xc3\xa9' $'\xff' "$(printf %0255d 0)"; do
    printf %s "$name" >"names/$name"
  done
  : >empty
  echo end | dd of=sparse bs=1M seek=16 status=none
  echo deep >"deep/$(seq -s/ 40)/file"
  ln sizes/4097 hard-link
  ln -s sizes/512 link
  ln -s ../many names/folder-link
  echo secret >read-only/file
  chmod 400 read-only/file
  chmod 555 read-only
  chmod 751 large
  touch -d 2001-02-03 large
)

# describe TREE: one line for each entry and one for each file's content.
describe() (
  cd "$1" || exit
  {
    find . -type f -printf '%p: file, mode %m, %s bytes, %n names, mtime %Ts\0' \
      -o -type l -printf '%p: link to %l\0' -o -printf '%p: type %y, mode %m\0'
    find . -type f -exec sha256sum --zero {} +
  } | LC_ALL=C sort -z | tr '\n\0' '?\n'
)

# check_node FOLDER EXPECTED: beside the copy, a finished run leaves only its lock, its record and its hold.
check_node() {
  local findings
  findings=$(
    exec 2>&1
    describe "$1/dataset" | diff -a "$2" - | LC_ALL=C sed -n 's/^</lacks/p; s/^>/has/p'
    cd "$1" && find . -mindepth 1 -regextype egrep -path ./dataset -prune \
      -o -regex '\./\.dataset\.datastage(/lock|/copy-of|/(record|holds)(/.*)?)?' -o -printf 'leftover %p\n'
  )
  head -n 20 <<<"${findings:-ok}" | sed "s/^/$SLURMD_NODENAME: /"
}

remove() { [[ ! -e $1 ]] || { chmod -R u+w "$1" && rm -rf "$1"; }; }

# on_each_node FUNCTION ARG...: the functions travel as text, since only the first node has a batch script.
on_each_node() {
  timeout "${SELFTEST_TIMEOUT:-300}" srun --nodes "$SLURM_JOB_NUM_NODES" --ntasks "$SLURM_JOB_NUM_NODES" \
    --ntasks-per-node 1 --distribution block --mpi none --kill-on-bad-exit=0 --wait 0 \
    bash -c "$(declare -f describe check_node remove); \"\$@\"" selftest "$@" </dev/null
}

shared=$(mktemp -d "$(realpath -m -- "$1")/datastage-selftest.XXXXXXXXXX")
scratch=$(realpath -ms -- "$2")/${shared##*/}.copy
shift 2
trap 'on_each_node remove "$scratch" || true; remove "$shared"' EXIT
make_dataset "$shared/dataset"
describe "$shared/dataset" >"$shared/expected"

srun --cpu-bind=none --kill-on-bad-exit=0 datastage "$@" -r -t "$scratch" "$shared/dataset" || {
  status=$?
  # No staging run ends with 1 or above 5 by itself, and Slurm may have killed it before it could say this.
  ((status >= 2 && status <= 5)) || echo "selftest: if MPI did not start, but other MPI jobs run here, add --bind off"
  echo "selftest: FAILED: datastage ended with status $status"
  exit "$status"
}

on_each_node check_node "$scratch" "$shared/expected" >"$shared/answers" || true
grep -av '^[^ ]*: ok$' "$shared/answers" | cat -v || true
failed=()
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
  grep -aq "^$node: " "$shared/answers" || echo "$node: did not report"
  grep -aqxF "$node: ok" "$shared/answers" || failed+=("$node")
done
if ((${#failed[@]})); then
  echo "selftest: FAILED on ${failed[*]}"
  exit 1
fi
echo "selftest: passed on $SLURM_JOB_NUM_NODES nodes"
