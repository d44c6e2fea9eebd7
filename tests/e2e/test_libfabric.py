"""MPICH over libfabric's TCP provider, on the testbed's rails. `make test-libfabric` runs it."""

import os
import re
import shlex

import pytest
from harness import BIN, MIB, MPIEXEC, TESTS, make_tree, run

pytestmark = pytest.mark.skipif(os.environ.get("MPIR_CVAR_CH4_NETMOD") != "ofi",
                                reason="needs MPICH over libfabric: make test-libfabric")


def on_two_rails(script, status=0):
    if run("unshare", "--net", "--mount", "true", status=None).returncode != 0:
        pytest.skip("the testbed needs root")
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "MPI": "mpich", "HYDRA": MPIEXEC[0],
           "MPIR_CVAR_NOLOCAL": "0"}
    return run(TESTS / "testbed/cluster", "--nodes", 3, "--rails", 2, "--", "bash", "-ec", script, env=env,
               status=status)


def test_each_lane_takes_its_own_rail(tmp_path):
    source = shlex.quote(str(make_tree(tmp_path / "source", {"shard": 32 * MIB, "labels/a": 100})))
    out = on_two_rails(f"launch 2 datastage -r {source} $LOCAL; counters; "
                       f"for copy in $CLUSTER/n*/local/source; do diff -r {source} $copy; done").stdout
    carried = [int(count) for count in re.findall(r"rail\d_bytes=(\d+)", out)]
    assert min(carried) > 0.9 * max(carried) > 28 * MIB


def test_a_provider_that_cannot_start_leads_to_bind_off():
    done = on_two_rails("launch 2 env FI_PROVIDER=efa datastage --network-only=1M", status=None)
    assert done.returncode != 0
    assert re.search("MPI did not start.*FI_TCP_IFACE=rail.*try --bind off", done.stderr)
