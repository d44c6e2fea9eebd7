"""The NCCL backend on the real CUDA driver and NCCL, for `make test-gpu`."""

import json
import os

import pytest
from harness import DATASTAGE, MIB, Cluster, make_tree, run, snapshot

pytestmark = pytest.mark.skipif("DATASTAGE_REAL_GPU" not in os.environ, reason="needs a GPU: make test-gpu")

# NCCL refuses two ranks on one GPU of one host, so each simulated node passes for a host of its own.
AS_OWN_HOST = ["sh", "-c", 'NCCL_HOSTID=$DATASTAGE_NODE_NAME exec "$@"', "sh"]
OVER_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_DEBUG": "WARN"}


@pytest.fixture
def source(tmp_path):
    probe = run(DATASTAGE, "--backend=nccl", "--network-only=1M", status=None)
    if probe.returncode != 0:
        pytest.fail("no usable GPU here: " + probe.stderr, pytrace=False)
    return make_tree(tmp_path / "data", {"large": 200 * MIB + 5, "a/odd": MIB + 1, "a/tiny": 1, "empty": 0})


def test_one_rank(source, tmp_path):
    run(DATASTAGE, "--backend=nccl", "--report", tmp_path / "report", "-rT", source, tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == snapshot(source)
    assert json.loads((tmp_path / "report").read_text())["backend"] == "nccl"


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_that_share_one_gpu(source, tmp_path, ranks):
    """Three ranks also have rounds of broadcasts."""
    cluster = Cluster(tmp_path / "nodes", ranks=[1] * ranks)
    run(*cluster.launcher(), *AS_OWN_HOST, DATASTAGE, "--backend=nccl", "--bind=off", "--timeout=60",
        "-rT", source, "copy", env=OVER_LOOPBACK)
    cluster.assert_copies(source, "copy")
