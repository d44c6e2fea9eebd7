"""Ranks that fail, die, stop or hang: every rank ends, with the right status and one message."""

import os
import re
import signal

import pytest
from faults import Run, Solo, assert_staged, assert_unpublished, stage, wait_until
from harness import DATASTAGE, IS_MPICH, MIB, MPIEXEC, Cluster, finish, make_tree, start

# Long enough for a busy machine to start the ranks.
TIMEOUT = ["--timeout", "2"]


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", {"large": 12 * MIB, "small": 100})


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(1, 1, 1))


def test_read_error_on_one_file(cluster, source):
    run = stage(cluster, source, rules=[f"call=pread path={source}/small do=EIO"], status=3)
    assert run.error().endswith(f"phase move): cannot read '{source}/small': Input/output error")
    assert_unpublished(cluster)


def test_damage_in_transit(cluster, source):
    run = stage(cluster, source, rules=["call=MPI_Iallgatherv path=data rank=2 do=flip"], status=5)
    assert re.search(r"n2 \(rank 2, phase move\): 'data/\w+' was damaged in transit from n[01]", run.error())
    assert_unpublished(cluster)


@pytest.mark.parametrize("rank", [0, 2])
def test_damage_to_the_listing_in_transit(cluster, tmp_path, rank):
    source = make_tree(tmp_path / "source", {f"d{number % 9}/{number:0200}": b"" for number in range(400)})
    run = stage(cluster, source, rules=[f"call=MPI_Irecv path=control rank={rank} do=flip"], status=5)
    assert "phase walk): a message between ranks was damaged in transit" in run.error()
    assert_unpublished(cluster)


def test_dead_rank(cluster, source):
    """The status is the launcher's, which may kill the others before they can speak."""
    run = stage(cluster, source, *TIMEOUT, rules=["call=pwrite rank=1 do=signal value=9"], status=None)
    assert run.status != 0 and "DONE" not in run.stdout
    assert run.stderr.count("datastage: error") <= 1
    run.assert_all_ended()
    assert not any((node / "data").exists() for node in cluster.nodes)
    stage(cluster, source)
    assert_staged(cluster, source)


@pytest.mark.parametrize("rank", [0, 1])
def test_stopped_rank(cluster, source, rank):
    run = stage(cluster, source, *TIMEOUT, status=5,
                rules=[f"call=pwrite rank={rank} times=1 do=signal value={signal.SIGSTOP:d}"])
    assert re.search(rf"on n{rank} \(rank {rank}, phase move\): stalled: this rank .*'data'", run.error())
    run.assert_all_ended()
    assert_unpublished(cluster)


@pytest.mark.parametrize("number, scope, who", [
    (signal.SIGINT, "signal", r"n1 \(rank 1, phase move\): interrupted by SIGINT.*'data'$"),
    (signal.SIGTERM, "signal-job", r"n0 \(rank 0, phase move\): interrupted by SIGTERM.*'data'"),
])
def test_signal_during_a_hung_read(cluster, source, number, scope, who):
    rules = [f"call=pread path={source} rank=1 times=1 do={action} value={number:d}"
             for action in (scope, "hang")]
    assert re.search(who, stage(cluster, source, rules=rules, status=5).error())
    assert_unpublished(cluster)


def test_hung_disk(cluster, source):
    run = stage(cluster, source, *TIMEOUT, rules=["call=pwrite path=tree/large rank=1 do=hang"], status=5)
    assert "n1 (rank 1, phase move): stalled: cannot write 'data/large' within 2 s" in run.error()
    assert_unpublished(cluster)


@pytest.mark.parametrize("options", [["--delete"], ["--verify"]])
def test_no_call_on_the_destination_can_hang_a_run(tmp_path, options):
    """Makes the destination hang from its nth call on, for every fifth n, in a run that updates a copy."""
    old = make_tree(tmp_path / "old", {"dir/file": 1, "changes/type": 1})
    new = make_tree(tmp_path / "new", {"dir/file": 2 * MIB, "changes": 1})
    os.link(new / "changes", new / "dir/second")

    def prepare(name):
        solo = Solo(tmp_path / name)
        stage(solo, new if "--verify" in options else old)
        return solo

    probe = prepare("probe")
    calls = len(stage(probe, new, *options, rules=[f"path={probe.root}/ do=log"]).events("log"))
    nodes = {skip: prepare(f"hang{skip}") for skip in range(0, calls - 3, 5)}
    runs = [Run(solo, new, "--timeout", "1", *options, rules=[f"path={solo.root}/ after={skip} do=hang"])
            for skip, solo in nodes.items()]
    assert len(runs) > 3
    for run in runs:
        assert "stalled" in run.finish(5, timeout=30).error()


def test_slow_job_does_not_trip_the_timeout(cluster, source):
    """One rank's writes take twice the timeout in all, while the others have nothing to do."""
    run = stage(cluster, source, *TIMEOUT, "-n", "1",
                rules=["call=pwrite path=tree/large rank=1 times=10 do=delay value=400"])
    assert len(run.events("delay")) == 10
    assert_staged(cluster, source)


def test_slow_removal_of_leftovers_does_not_trip_the_timeout(tmp_path, source):
    solo = Solo(tmp_path / "solo")
    make_tree(solo.nodes[0] / ".data.datastage", {"salvage": None, **{f"partial/{n}": 1 for n in range(15)}})
    stage(solo, source, "--timeout", "1", rules=["call=unlinkat times=15 do=delay value=100"])
    assert_staged(solo, source)


def test_hang_in_mpi_init(cluster, source):
    run = stage(cluster, source, "--timeout", "1", rules=["call=MPI_Init_thread rank=1 do=hang"], status=None)
    assert run.status == 5 or IS_MPICH and run.status != 0  # Hydra adds in the signal that it kills with.
    assert "phase start): stalled: MPI has not answered" in run.error()
    run.assert_all_ended()


def test_hang_in_mpi_finalize_does_not_spoil_a_good_run(cluster, source):
    # On every rank: if some wait in its barrier, Open MPI 4's mpirun itself may crash or hang at the end.
    run = stage(cluster, source, *TIMEOUT, rules=["call=MPI_Finalize do=hang"])
    assert run.events("hang") or IS_MPICH  # Before 4.2, it is left without that call.
    assert run.stdout.splitlines()[-1].startswith("DONE")
    assert_staged(cluster, source)


@pytest.mark.skipif(not IS_MPICH, reason="needs MPICH")
def test_good_runs_over_tcp_end_in_good_order(tmp_path, source):
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 2, 2, 2))
    for _ in range(4):
        run = stage(cluster, source, "-qf", env={"UCX_TLS": "tcp,self", "MPIR_CVAR_NOLOCAL": "1"})
        assert run.stderr == ""
    assert_staged(cluster, source)


def test_launcher_and_mpi_that_do_not_match(tmp_path, source):
    """Processes that see a launcher's variables, but no PMI that their MPI speaks."""
    tasks = [start([DATASTAGE, "-r", source, tmp_path / "copy"],
                   env={"PALS_LOCAL_RANKID": rank, "PMI_SIZE": "2", "SLURM_PROCID": rank}) for rank in "01"]
    first, second = (finish(task, 2).stderr for task in tasks)
    assert "started 2 processes" in first and "--mpi=pmix" in first and "datastage" not in second
    assert not (tmp_path / "copy").exists()


def test_second_run_waits_for_the_lock_or_gives_up(tmp_path, source):
    solo = Solo(tmp_path / "solo")
    holder = Run(solo, source, rules=[f"call=pwrite times=1 do=signal value={signal.SIGSTOP:d}"])
    pid = holder.wait_for("signal").pid
    try:
        assert "still holds the lock on 'data'" in stage(solo, source, "--timeout", "1", status=5).error()
        waiter = Run(solo, source)
        assert "waiting for another run" in waiter.process.stderr.readline()
    finally:
        os.kill(pid, signal.SIGCONT)
    holder.finish()
    assert waiter.finish().source_bytes() == 0
    assert_staged(solo, source)


def test_lock_dies_with_its_holder(tmp_path, source):
    solo = Solo(tmp_path / "solo")
    holder = Run(solo, source, rules=["call=pwrite do=hang"])
    holder.wait_for("hang")
    waiter = Run(solo, source, rules=["call=symlinkat do=log"])
    wait_until(lambda: waiter.events("log"))
    holder.process.kill()
    holder.finish(-signal.SIGKILL)
    waiter.finish()
    assert_staged(solo, source)


def test_two_jobs_at_once(cluster, source):
    runs = [Run(cluster, source, rules=["call=pwrite times=1 do=delay value=500"]) for _ in range(2)]
    assert sorted(run.finish().source_bytes() > 0 for run in runs) == [False, True]
    assert_staged(cluster, source)


def forcing(algorithm):
    """MPICH's settings for one algorithm of MPI_Iallgatherv. Open MPI has only one."""
    return {"MPIR_CVAR_IALLGATHERV_INTRA_ALGORITHM": algorithm, "MPIR_CVAR_DEVICE_COLLECTIVES": "none",
            "MPIR_CVAR_COLLECTIVE_FALLBACK": "silent"}


def stage_with_empty_parts(tmp_path, nodes, env=None):
    """There is too little to go round, so some nodes add nothing to an all-gather."""
    cluster = Cluster(tmp_path / "nodes", ranks=(1,) * nodes)
    source = make_tree(tmp_path / "source", {"large": MIB + 1, "small": 100})
    run = stage(cluster, source, rules=["call=MPI_Iallgatherv path=data do=log"], env=env)
    assert run.events("log")
    assert_staged(cluster, source)


@pytest.mark.parametrize("nodes", [3, 5, 8])
def test_allgatherv_with_empty_parts(tmp_path, nodes):
    stage_with_empty_parts(tmp_path, nodes)


@pytest.mark.skipif(not IS_MPICH, reason="algorithms of MPICH")
@pytest.mark.parametrize("nodes", [3, 5, 8])
@pytest.mark.parametrize("algorithm", ["sched_brucks", "sched_recursive_doubling", "sched_ring",
                                       "tsp_recexch_doubling", "tsp_recexch_halving", "tsp_ring"])
def test_each_allgatherv_algorithm(tmp_path, algorithm, nodes):
    stage_with_empty_parts(tmp_path, nodes, forcing(algorithm))


def is_mpich_4_0():
    return IS_MPICH and re.search(r"Version: +4\.0\b", finish(start([MPIEXEC[0], "--version"])).stdout)


@pytest.mark.skipif(not is_mpich_4_0(), reason="a bug of MPICH 4.0")
def test_faulty_allgatherv_algorithm_cannot_give_a_wrong_copy(cluster, source):
    """This one ignores the displacements on rank 0. That it fails also shows that forcing() takes effect."""
    run = stage(cluster, source, env=forcing("tsp_brucks"), status=5)
    assert "damaged in transit" in run.stderr
    assert_unpublished(cluster)
