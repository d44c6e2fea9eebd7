"""The CPUs that ranks get under a real Slurm whose task plugin binds them, and a start that fails."""

import json
import os
import re
import shutil

import pytest
from harness import BIN, DATASTAGE, TESTS, make_tree, run

SCRIPT = """
eval "$(slurm-up --bind)"
stage() { "${@:2}" datastage -rT --report "$1.json" source "$LOCAL/$1" 2>"$1.err"; }
stage bare srun -N2 --ntasks-per-node 2 --cpu-bind=cores
stage documented salloc -N2 --exclusive srun --ntasks-per-node 2 --cpu-bind=none
mkdir shared
submit() { sbatch --quiet -N2 --ntasks-per-node 2 --output "$1.err" "$SCRIPTS/$1.sbatch" "${@:2}"; }
submit selftest shared "$LOCAL" --report selftest.json
submit check-binding
while [[ $(squeue --noheader) ]]; do sleep 0.2; done
mv binding-*.json check-binding.json
"""


def cpus_of_ranks(report):
    bindings = json.loads(report.read_text())["bindings"]
    return [rank["cpus"] for binding in bindings for rank in binding["ranks"]]


def on_head(script, folder):
    if os.geteuid() != 0 or not shutil.which("slurmctld") or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs root, Slurm and two CPUs")
    if not re.search(r"libmpi\.so\S* => (/usr)?/lib", run("ldd", DATASTAGE).stdout):
        pytest.skip("the testbed's Slurm starts the system's Open MPI")
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "SCRIPTS": str(TESTS.parent / "slurm")}
    return run(TESTS / "testbed/cluster", "--nodes", 2, "--", "bash", "-ec", script, env=env,
               cwd=folder).stdout


def test_a_rank_whose_mpi_cannot_start_names_bind_off_before_slurm_kills_the_step(tmp_path):
    """The advice races with Slurm's SIGKILL and nearly always wins, so it has three tries."""
    out = on_head("""eval "$(slurm-up)"
        broken='[ $SLURM_PROCID = 3 ] && export UCX_TLS=rc; exec datastage --network-only 1M'
        for _ in 1 2 3; do
          srun -N2 --ntasks-per-node 2 sh -c "$broken" 2>&1 | grep 'MPI did not start' && break
        done""", tmp_path)
    assert re.search("MPI did not start. On n1, .*=rail1.* try --bind off", out), out


def test_the_documented_line_and_the_scripts_give_ranks_their_cpus(tmp_path):
    make_tree(tmp_path / "source", {"shard": 100})
    on_head(SCRIPT, tmp_path)

    first, second = cpus_of_ranks(tmp_path / "bare.json")
    assert first != second
    warnings = re.findall("warning: .*", (tmp_path / "bare.err").read_text())
    assert len(warnings) == 1 and re.search(r"n\[0-1\]: .* one core each.*--cpu-bind=none", warnings[0])
    for name in ("documented", "selftest", "check-binding"):
        assert len(set(cpus_of_ranks(tmp_path / f"{name}.json"))) == 1, name
        assert "warning" not in (tmp_path / f"{name}.err").read_text(), name
