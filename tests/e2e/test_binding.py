"""--report, --network-only and --check-binding; on the testbed, the NICs that traffic really takes."""

import json
import os
import re
import shlex
import signal

import harness
import pytest
from harness import DATASTAGE, IS_MPICH, MIB, TESTS, Cluster, make_tree, run, standin


def test_report_describes_a_run(cluster, tmp_path):
    source = make_tree(tmp_path / "source", {"a": 3 * MIB, "b": 10})
    out = cluster.run("--report", tmp_path / "report.json", "-r", source, "copy").stdout
    cluster.assert_copies(source, "copy")
    assert out.splitlines()[-1].startswith("DONE")
    report = json.loads((tmp_path / "report.json").read_text())
    expected = {"version": 1, "exit": 0, "complete": True, "files": 2, "bytes": 3 * MIB + 10, "lanes": 2}
    assert {key: report[key] for key in expected} == expected
    assert {"start", "walk", "move"} <= {phase["name"] for phase in report["phases"]}
    assert sum(node["source_bytes"] for node in report["nodes"]) == report["bytes"]
    assert [node["host"] for node in report["nodes"]] == ["n0", "n1", "n2"]

    manual = (TESTS.parent / "docs" / "report.md").read_text()
    keys = set(re.findall(r'"(\w+)":', json.dumps(report)))
    assert {key for key in keys if not re.search(rf"`[^`]*\b{key}\b[^`]*`", manual)} == set()


def test_report_describes_a_failure(cluster, tmp_path):
    path = tmp_path / "report.json"
    cluster.run("--report", path, tmp_path / "gone\udcff", "copy", status=3)
    report = json.loads(path.read_text())
    assert report["exit"] == 3 and "gone\\xff" in report["error"].lower() and len(report["nodes"]) == 3
    run(DATASTAGE, "--report", path, "--memory=1", "a", "b", status=2)
    assert "--memory" in json.loads(path.read_text())["error"]


def test_report_that_cannot_be_written_stops_the_run_at_once(tmp_path):
    result = run(DATASTAGE, "--report", tmp_path / "no/report.json", __file__, tmp_path / "copy", status=2)
    assert "no/report.json" in result.stderr and not (tmp_path / "copy").exists()


@pytest.mark.parametrize("size, options", [(1, []), (20 * MIB + 3, ["--memory=2M"])])
def test_network_only_touches_no_file(tmp_path, size, options):
    cluster = Cluster(tmp_path, ranks=(2, 3, 2))
    out = cluster.run("--network-only", size, *options).stdout
    assert re.search(rf"^DONE files=0 .* moved={size} nodes=3 lanes=2\n\Z", out, re.M)
    assert not list(tmp_path.glob("*/*"))


def with_fault(rule):
    if not standin("faults").exists():
        pytest.skip("needs the library that injects faults")
    return {"LD_PRELOAD": standin("faults"), "FAULTS": f"call=MPI_Iallgatherv path=data rank=1 {rule}",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


def test_network_only_checks_what_arrives(tmp_path):
    cluster = Cluster(tmp_path, ranks=(1, 1))
    result = cluster.run("--network-only=8M", rank_env=with_fault("do=flip"), status=5)
    assert "n1 (rank 1, phase move): generated data was damaged" in result.stderr and not result.stdout


def test_report_is_written_when_the_ranks_can_no_longer_talk(tmp_path):
    Cluster(tmp_path, ranks=(1, 1)).run("--network-only=8M", "--timeout=1", "--report=report.json", status=5,
                                        rank_env=with_fault(f"do=signal value={signal.SIGSTOP:d}"))
    report = json.loads((tmp_path / "n0" / "report.json").read_text())
    assert (report["exit"], report["complete"]) == (5, False) and "stalled" in report["error"]


def test_check_binding_claims_no_pass_on_one_node(tmp_path):
    out = Cluster(tmp_path, ranks=(2,)).run("--check-binding", status=2).stdout
    assert "INCONCLUSIVE" in out and "PASS" not in out


# Each node lists its NICs in an order of its own, by which UCX before 1.16 pairs them. Tests fix that order.
LIST_NICS = """
list_nics() {
  mount -t tmpfs tmpfs "${listing:=$(mktemp -d)}"
  for nic in lo "$@"; do ln -s "../../devices/virtual/net/$nic" "$listing"; done
  mount --move "$listing" /sys/class/net
}
export -f list_nics
for ((n = 0; n < NODES; n++)); do on "n$n" "list_nics $(seq -s ' ' -f rail%g 0 $((RAILS - 1)))"; done
"""


def on_testbed(script, *options, **settings):
    """Runs a script on a cluster of two nodes with four rails."""
    return harness.on_testbed(LIST_NICS + script, "--nodes", 2, "--rails", 4, *options, **settings)


def rail_bytes(counters):
    return [int(count) for count in re.findall(r"rail\d_bytes=(\d+)", counters)]


@pytest.mark.parametrize("mpi, ranks", [("openmpi", 4), ("openmpi", 1), ("openmpi-tcp", 4)])
def test_rails_carry_equal_shares_and_are_counted_right(tmp_path, mpi, ranks):
    source = make_tree(tmp_path / "source", {"shard": 64 * MIB}) / "shard"
    shard = shlex.quote(str(source))
    out = on_testbed(f"launch {ranks} datastage {shard} $LOCAL; counters; "
                     f"for node in n0 n1; do cmp {shard} $CLUSTER/$node/local/shard; done", mpi=mpi)
    counted = rail_bytes(out)
    reported = [int(count) for count in re.findall(r"NIC rail\d tx_bytes=(\d+)", out)]
    assert min(counted) > 0.9 * max(counted) > 14 * MIB
    assert reported == pytest.approx(counted, rel=0.02)


# Over TCP, the kernel would route a rank's traffic to another rail through that rail's NIC. A rank that runs
# under this script cannot reach the other rail at all.
OWN_RAIL_ONLY = """#!/bin/sh
export FAULTS="call=connect path=198.18.$((1 - OMPI_COMM_WORLD_LOCAL_RANK)). do=EIO"
LD_PRELOAD=$FAULTS_LIBRARY exec "$@"
"""


@pytest.mark.skipif(IS_MPICH, reason="MPICH opens its connections as it starts")
@pytest.mark.parametrize("mpi, placement",
                         [("openmpi", "slot"), ("openmpi", "node"), ("openmpi-tcp", "slot")])
def test_rails_need_not_reach_each_other(tmp_path, mpi, placement):
    files = {f"d{number % 7}/{number}": 1000 + number for number in range(200)}
    source = make_tree(tmp_path / "source", {"shard": 20 * MIB, **files})
    wrapper = make_tree(tmp_path, {"own-rail": OWN_RAIL_ONLY.encode()}) / "own-rail"
    command = f"launch 2 --map-by {placement} sh {shlex.quote(str(wrapper))} datastage --timeout 10 -r"
    operands = f"{shlex.quote(str(source))} $LOCAL"
    on_testbed(f"""
        {command} {operands}
        rm -r $CLUSTER/n2/local/source
        {command} {operands}
        {command} --verify {operands}
        for copy in $CLUSTER/n*/local/source; do diff -r {shlex.quote(str(source))} $copy; done
        """, "--nodes", 3, "--rails", 2, mpi=mpi)


@pytest.mark.skipif(IS_MPICH, reason="MPICH opens its connections as it starts")
def test_one_rank_fills_all_rails_though_nodes_list_them_differently():
    out = on_testbed("for n in 1 3 5 7; do on n$n list_nics rail3 rail2 rail1 rail0; done; "
                     "launch 1 datastage --network-only 32M; counters", "--nodes", 8)
    # MPI itself opens a few connections, from both ends. If all were opened so, the ratio would be under 0.5.
    assert min(rail_bytes(out)) > 0.6 * max(rail_bytes(out)) > 24 * MIB


@pytest.mark.skipif(IS_MPICH, reason="MPICH opens its connections as it starts")
def test_a_lane_that_cannot_be_connected_leads_to_bind_off():
    out = on_testbed("""! launch 2 sh -c '[ $OMPI_COMM_WORLD_RANK = 3 ] && export UCX_TLS=sm,self
                                         exec datastage --timeout 5 --network-only 1M' 2>&1""", "--rails", 2)
    assert re.search("MPI did not start.*UCX_NET_DEVICES=rail1.*try --bind off", out), out


def test_check_binding_passes_a_healthy_cluster_and_catches_a_forced_rail():
    healthy = on_testbed("launch 2 datastage --check-binding", "--nic-mbps", 25)
    assert re.search(r"n1 +3 +rail2,rail3 +rail2,rail3 +same", healthy) and "PASS" in healthy
    forced = on_testbed("launch 2 env UCX_NET_DEVICES=rail0 datastage --check-binding",
                        "--nic-mbps", 25, status=1)
    assert re.search(r"n0 rank 1 .* crowd rail0.*UCX_NET_DEVICES=rail0 was already set", forced)


def test_check_binding_names_the_host_with_a_slow_link():
    out = on_testbed("on n1 'tc qdisc replace dev rail0 root tbf rate 4mbps burst 128kb limit 16mb'; "
                     "launch 1 datastage --check-binding",
                     "--nodes", 3, "--rails", 1, "--nic-mbps", 50, status=1)
    assert "n1 rank 1 (lane 0): rail0 is far slower" in out and "FAIL: 1 of 3" in out


def test_bindpcie_names_one_rail_and_keeps_the_users_choice():
    show = "bindpcie --ib=single printenv UCX_NET_DEVICES NCCL_SOCKET_IFNAME 2>&1"
    out = on_testbed(f"on n0 'export LOCAL_RANK=3 LOCAL_WORLD_SIZE=4; {show}; UCX_NET_DEVICES=rail1 {show}'")
    remark = "bindpcie: local rank 3 keeps UCX_NET_DEVICES=rail1, which was already set"
    assert out.splitlines() == ["rail3", "=rail3", remark, "rail1", "=rail3"]
    out = on_testbed(f"on n0 'LOCAL_RANK=3 LOCAL_WORLD_SIZE=4 UCX_NET_DEVICES=all {show}'")
    assert out == "rail3\n=rail3\n"
