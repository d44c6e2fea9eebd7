"""Holds and the epilog under a real Slurm, on nodes that jobs share."""

import os
import re
import shutil

import pytest
from harness import DATASTAGE, IS_MPICH, MIB, TESTS, make_tree, on_testbed

# `hold NAME` starts a job that stages a model and then waits, with no process on the second node.
PRELUDE = r"""
exec 2>&1
settings="SelectTypeParameters=CR_CPU${EPILOG:+\nEpilog=$EPILOG}"
eval "$(sed "s|^SelectType=.*|&\n$settings|" "$(command -v slurm-up)" | bash)"
for node in n0 n1; do mount -o remount,size=10m $CLUSTER/$node/local; done
everywhere() { srun -N2 datastage -q "$@" || echo "exit $?"; }
hold() {
  sbatch --quiet -N2 --output $1.log --wrap "srun datastage -qrT models/$1 $LOCAL/$1; sleep 99"
  until grep -qs DONE $1.log; do sleep 0.1; done
}
settle() { until [[ $(squeue -h -o %A | xargs) == "$*" ]]; do sleep 0.1; done; }
copies() { echo "$1:" $(cd $CLUSTER && find n?/local -mindepth 1 -maxdepth 1 -name '[a-z]' | sort); }
"""


@pytest.fixture
def slurm(tmp_path):
    if IS_MPICH or not shutil.which("slurmctld") or os.geteuid() != 0:
        pytest.skip("needs root, Slurm and Open MPI")
    for name in "abc":
        make_tree(tmp_path / "models" / name, {"weights": 4 * MIB}, seed=name)
    return lambda script, before="": on_testbed(before + PRELUDE + script, "--nodes", 2, cwd=tmp_path)


def test_job_holds_its_copy_until_it_ends(slurm):
    out = slurm("""
        hold a
        everywhere -rT models/b $LOCAL/b
        SQUEUE_NAMES=other everywhere -rT --evict models/c $LOCAL/c; copies held
        everywhere -rT --delete models/b $LOCAL/a
        for node in n0 n1; do diff -r models/a $CLUSTER/$node/local/a; done
        scancel 1; settle
        everywhere -rT --evict models/b $LOCAL/b; copies ended
        for node in n0 n1; do diff -r models/b $CLUSTER/$node/local/b; done""")
    assert "held: n0/local/a n0/local/c n1/local/a n1/local/c\n" in out, out
    assert re.search(r"in use by Slurm job 1;.*\n  likewise on n1\n(.*\n)*exit 2\n", out), out
    assert "ended: n0/local/b n0/local/c n1/local/b n1/local/c\n" in out, out


def test_epilog_removes_what_no_job_uses(slurm):
    out = slurm("""
        hold a
        echo mine >$CLUSTER/n1/local/m
        everywhere -rT models/b $LOCAL/b; settle 1; copies first
        scancel 1; settle
        echo left: $(cd $CLUSTER && find n?/local -mindepth 1)""", before=f"""
        EPILOG=$PWD/epilog
        sed "s|^datastage=.*|datastage={DATASTAGE}|; s|^directories=.*|directories=($LOCAL)|" \
          {TESTS.parent}/slurm/epilog.sh >epilog
        chmod +x epilog""")
    assert "DONE" in out and "first: n0/local/a n1/local/a n1/local/m\n" in out, out
    assert out.endswith("left: n1/local/m\n"), out
