"""The scripts in slurm/, under a real Slurm on the testbed. SLURM_MATRIX=1 runs each in every placement."""

import os
import re
import shutil

import pytest
from harness import BIN, DATASTAGE, MIB, TESTS, make_tree, run, standin

PLACEMENTS = {"block": "-N3 --ntasks-per-node 2 -m block", "cyclic": "-N3 --ntasks-per-node 2 -m cyclic",
              "uneven": "-N3 -n7"}

# `submit OPTION... SCRIPT ARG...` starts job 1, whose output goes to the file `log`.
# `resume` shortens the wait after a requeue; nodes refuse a restart within the same second.
PRELUDE = """
eval "$(slurm-up)"
submit() { sbatch --quiet --output log "$@"; }
await() { until [[ $(scontrol -o show job 1) =~ JobState=($1) ]]; do sleep 0.2; done; }
resume() { await 'PENDING.*Restarts=1|FAILED'; scontrol update JobId=1 StartTime=now+2; }
finish() { await 'COMPLETED|FAILED'; cat log; scontrol show job 1 | grep -v Command=; }
"""


def placements(usual):
    return pytest.mark.parametrize("placement", PLACEMENTS if os.environ.get("SLURM_MATRIX") else [usual])


@pytest.fixture
def slurm(tmp_path):
    """Runs a script on the head of a new cluster. `around` is a script that takes datastage's place."""
    if os.geteuid() != 0 or not shutil.which("slurmctld"):
        pytest.skip("needs root and Slurm")
    if not re.search(r"libmpi\.so\S* => (/usr)?/lib", run("ldd", DATASTAGE).stdout):
        pytest.skip("the testbed's Slurm starts the system's Open MPI")
    make_tree(tmp_path / "source", {"shard": 3 * MIB + 1, "labels/a": 100, "labels/none": 0})

    def on_head(script, *options, around=None, nodes=3):
        if around:
            make_tree(tmp_path, {"bin/datastage": f'#!/bin/bash\nreal={DATASTAGE}\n{around}\n'.encode()})
            (tmp_path / "bin/datastage").chmod(0o755)
        env = {"PATH": f"{tmp_path}/bin:{BIN}:{os.environ['PATH']}", "SCRIPTS": str(TESTS.parent / "slurm")}
        return run(TESTS / "testbed/cluster", "--nodes", nodes, *options, "--", "bash", "-ec",
                   PRELUDE + script, env=env, cwd=tmp_path).stdout

    return on_head


SELFTEST = """
mkdir shared; touch shared/mine $CLUSTER/n1/local/mine
submit {} $SCRIPTS/selftest.sbatch shared $LOCAL; finish
echo left: $(ls -A shared) $(find $CLUSTER/n?/local -mindepth 1 -printf '%P ')
"""


@placements("uneven")
def test_selftest_passes_and_removes_only_its_own(slurm, placement):
    out = slurm(SELFTEST.format(PLACEMENTS[placement]))
    assert "selftest: passed on 3 nodes" in out and "ExitCode=0:0" in out, out
    assert out.endswith("left: mine mine\n"), out


def test_selftest_names_each_kind_of_damage(slurm):
    out = slurm(SELFTEST.format("-N5 -n5"), nodes=5, around=r"""
        "$real" "$@" || exit
        cd $LOCAL/*.copy/dataset
        case $SLURMD_NODENAME in
          n0) dd if=large bs=1 skip=5000000 count=1 | tr '\0-\377' '\1-\377\0' |
                dd of=large bs=1 seek=5000000 conv=notrunc; touch -d 2001-02-03 large ;;
          n1) rm empty ;;
          n2) touch ../.dataset.datastage/partial ;;
          n3) mount --bind /bin/false /usr/bin/sed ;;  # This node alone loses its voice.
        esac 2>/dev/null""")
    findings = [line for line in out.splitlines() if line.startswith(("n0:", "n1:", "n2:", "n3:", "n4:"))]
    flipped, empty, leftover, silent = ([line for line in findings if line[1] == node] for node in "0123")
    assert len(flipped) == 2 and all(line.endswith("  ./large") for line in flipped), out
    assert empty and all("lacks" in line and "./empty" in line for line in empty), out
    assert leftover == ["n2: leftover ./.dataset.datastage/partial"], out
    assert silent == ["n3: did not report"], out
    assert "selftest: FAILED on n0 n1 n2 n3\n" in out and "ExitCode=1:0" in out, out


TRAIN = """$SCRIPTS/stage-then-train.sbatch --timeout=60 source $LOCAL/data \
    bash -c 'diff -r source $DATASET && echo trained on $SLURMD_NODENAME {}'"""


@placements("cyclic")
def test_training_moves_away_from_a_full_disk(slurm, placement):
    out = slurm("mount -o remount,size=1m $CLUSTER/n1/local\n"
                f"submit {PLACEMENTS[placement]} --exclude n0 {TRAIN.format('')}; resume; finish", nodes=5)
    assert "requeueing without n1\n" in out and re.search(r"ExcNodeList=(n0,n1|n.0-1.)", out), out
    assert {line[-2:] for line in out.splitlines() if line.startswith("trained on")} == {"n2", "n3", "n4"}
    assert "JobState=COMPLETED" in out, out


SPARE = TRAIN.replace("--timeout=60", "--timeout=20 --min-nodes=3").format("")


def trained_on(out):
    return sorted(line[-2:] for line in out.splitlines() if line.startswith("trained on"))


@pytest.mark.parametrize("damage, trained", [
    ("true", ["n0", "n1", "n2"]),
    ("mount -o remount,size=1m $CLUSTER/n0/local", ["n1", "n2", "n3"]),
], ids=["all good", "full disk"])
def test_spare_nodes_stand_in_without_a_second_run(slurm, damage, trained):
    out = slurm(f"{damage}; submit -N4 --ntasks-per-node 2 {SPARE}; finish", nodes=4)
    assert trained_on(out) == sorted(2 * trained) and out.count("DONE") == 1, out
    assert "JobState=COMPLETED" in out and "Restarts=0" in out, out


@pytest.mark.parametrize("victim", ["n0", "n2"])
def test_a_killed_rank_costs_a_spare_node_and_no_requeue(slurm, victim):
    out = slurm(f"submit -N4 --ntasks-per-node 2 {SPARE}; finish", nodes=4, around=f"""
        [[ $SLURMD_NODENAME == {victim} ]] &&
          export LD_PRELOAD={standin("faults")} FAULTS="call=futimens path=tree/shard do=signal value=9"
        exec "$real" "$@" """)
    good = [node for node in ("n0", "n1", "n2", "n3") if node != victim]
    assert f"staging again on {','.join(good)}" in out and "(100%) is already there" in out, out
    assert trained_on(out) == sorted(2 * good) and "JobState=COMPLETED" in out and "Restarts=0" in out, out


@placements("block")
def test_training_resumes_after_preemption_without_copying(slurm, placement):
    hang_at_first = "&& { [[ $SLURM_RESTART_COUNT ]] || sleep 99; }"
    out = slurm(f"submit {PLACEMENTS[placement]} {TRAIN.format(hang_at_first)}\n"
                "until grep -qs trained log; do sleep 0.1; done; scontrol requeue 1; resume; finish")
    first, second = (line for line in out.splitlines() if line.startswith("DONE"))
    assert f"moved={3 * MIB + 101} " in first and "moved=0 " in second
    assert "JobState=COMPLETED" in out, out


@pytest.mark.parametrize("caps", [["--source-mbps", 30], ["--nic-mbps", 10]],
                         ids=["slow storage", "slow network"])
def test_requeue_at_four_fifths_keeps_the_work(slurm, tmp_path, caps):
    size = 96 * MIB
    make_tree(tmp_path / "backing/data", {f"shard{number}": size // 4 for number in range(4)})
    out = slurm(f"""
        served() {{ counters | grep -oP 'source_bytes=\\K[0-9]+'; }}
        submit -N3 --ntasks-per-node 2 $SCRIPTS/stage-then-train.sbatch $SHARED/data $LOCAL/data true
        until (($(served) >= {size * 8 // 10})); do sleep 0.01; done
        scontrol requeue 1; await PENDING; before=$(served); resume; finish
        for node in n0 n1 n2; do diff -r backing/data $CLUSTER/$node/local/data; done
        echo before $before total $(served)""", "--source", tmp_path / "backing", "--rails", 2, *caps)
    before, total = map(int, re.search(r"before (\d+) total (\d+)", out).groups())
    print(f"read {before / size:.0%}, then {(total - before) / size:.0%}")
    assert "resuming: " in out and "JobState=COMPLETED" in out and total - before <= 0.3 * size, out


@pytest.mark.parametrize("damage, status", [
    ("rm -r source", 3),
    ("for node in n0 n1; do mount -o remount,size=1m $CLUSTER/$node/local; done", 4),
], ids=["no source", "no room anywhere"])
def test_hopeless_staging_is_not_requeued(slurm, damage, status):
    out = slurm(f"{damage}; submit -N2 {TRAIN.format('')}; finish", nodes=2)
    assert f"ExitCode={status}:0" in out and "Restarts=0" in out and "trained on" not in out, out


@placements("block")
def test_check_binding(slurm, tmp_path, placement):
    out = slurm(f"submit {PLACEMENTS[placement]} $SCRIPTS/check-binding.sbatch; finish")
    assert "JobState=COMPLETED" in out, out
    assert '"rail1"' in (tmp_path / "binding-1.json").read_text()


@placements("uneven")
def test_compare_backends(slurm, tmp_path, placement):
    out = slurm(f"submit {PLACEMENTS[placement]} $SCRIPTS/compare-backends.sbatch "
                "--runs 1 --only mpi,per-node source $LOCAL; finish")
    assert "JobState=COMPLETED" in out, out
    assert "per-node" in (tmp_path / "compare-1.html").read_text()
