"""The NCCL backend on the real CUDA driver and NCCL, for `make test-gpu`.

Otherwise the cases with four ranks run against the stand-ins, which keeps the cases themselves right.
"""

import json
import os

import pytest
from gpus import Gpus
from harness import DATASTAGE, KIB, MIB, Cluster, finish, make_tree, run, snapshot, standin, start

IS_REAL = "DATASTAGE_REAL_GPU" in os.environ
real_only = pytest.mark.skipif(not IS_REAL, reason="needs a GPU: make test-gpu")

# NCCL refuses two ranks on one GPU of one host, so each simulated node passes for a host of its own.
AS_OWN_HOST = ["sh", "-c", 'NCCL_HOSTID=$DATASTAGE_NODE_NAME exec "$@"', "sh"]
OVER_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket"}
# So little memory makes teams of two, so each of four nodes has a communicator for its column too.
TWO_TEAMS = ("--memory=2500K",)


class SharedGpu:
    """Simulated nodes of one rank on one GPU, with NCCL's own log of each."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {**OVER_LOOPBACK, "NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "ALL",
                    "NCCL_DEBUG_FILE": folder / "nccl.%p"}
        if not IS_REAL:
            self.env.update(Gpus(folder / "standins").env)
            return
        probe = run(DATASTAGE, "--backend=nccl", "--network-only=1M", status=None)
        if probe.returncode != 0:
            pytest.fail("no usable GPU here: " + probe.stderr, pytrace=False)

    def stage(self, nodes, source, *options, status=0, **env):
        for log in self.folder.glob("nccl.*"):
            log.unlink()
        cluster = Cluster(self.folder / "nodes", ranks=[1] * nodes)
        settings = [f"{name}={value}" for name, value in {**self.env, **env}.items()]
        argv = [*cluster.launcher(), *AS_OWN_HOST, "env", *settings, DATASTAGE, "--backend=nccl",
                "--bind=off", "--timeout=60", *options, "-rT", source, "copy"]
        done = finish(start(argv), status, timeout=300)
        if status == 0:
            cluster.assert_copies(source, "copy")
        return done

    def count(self, event):
        """How many communicators of each rank have got through `event`."""
        return [log.read_text().count(f"{event} COMPLETE") for log in self.folder.glob("nccl.*")]


@pytest.fixture
def gpu(tmp_path):
    return SharedGpu(tmp_path)


def dataset(folder, size):
    return make_tree(folder / "data", {"large": size + 5, "a/odd": MIB + 1, "a/tiny": 1, "empty": 0})


@real_only
def test_one_rank(gpu, tmp_path):
    source = dataset(tmp_path, 200 * MIB)
    run(DATASTAGE, "--backend=nccl", "--report", tmp_path / "report", "-rT", source, tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == snapshot(source)
    assert json.loads((tmp_path / "report").read_text())["backend"] == "nccl"


@real_only
@pytest.mark.parametrize("nodes", [2, 3])
def test_ranks_that_share_one_gpu(gpu, tmp_path, nodes):
    gpu.stage(nodes, dataset(tmp_path, 200 * MIB))


def test_a_group_of_broadcasts_from_two_roots(gpu, tmp_path):
    """Two chunks among four nodes are half padding. NCCL 2.29 has a new kernel for such a group."""
    gpu.stage(4, make_tree(tmp_path / "data", {"a": 256 * KIB, "b": 200 * KIB}), "-b", "256K")
    roots = [log.read_text().count("Broadcast: opCount") for log in tmp_path.glob("nccl.*")]
    assert roots == [3] * 4  # The first tries the connection.


def test_two_communicators(gpu, tmp_path):
    gpu.stage(4, dataset(tmp_path, 8 * MIB), *TWO_TEAMS)
    assert gpu.count("Init") == gpu.count("Destroy") == [2] * 4


def test_a_full_disk_aborts_both_communicators_and_frees_the_gpu(gpu, tmp_path):
    source = dataset(tmp_path, 8 * MIB)
    err = gpu.stage(4, source, *TWO_TEAMS, status=4, LD_PRELOAD=standin("faults"),
                    FAULTS="call=pwrite path=/n1/ after=4 do=ENOSPC").stderr
    assert "No space left" in err and "stalled" not in err
    assert gpu.count("Abort") == [2] * 4
    gpu.stage(4, source, *TWO_TEAMS)
