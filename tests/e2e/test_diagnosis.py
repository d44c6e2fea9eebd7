"""What a run says about slow nodes, on a testbed with one part of one node slowed.

DIAGNOSIS_MATRIX=1 slows each part of each node in turn. The CPU is only in that matrix, because it takes a
machine that is otherwise idle.
"""

import json
import os
import re
from datetime import datetime, timezone

import pytest
from faults import Run, stage
from harness import MIB, make_tree, on_testbed, snapshot

NODES = 4
# Each slows the node $SLOW. What it puts into the file `wrapper` goes in front of datastage there.
SLOWDOWNS = {
    "storage": 'on $SLOW "umount $SHARED; SLOWFS_CLIENT_MBPS=1 $SLOWFS $SOURCE_DIR $SHARED $CLUSTER/ledger"',
    "nic": """cap="root tbf rate 3mbps burst 512kb limit 16mb"
              tc qdisc replace dev ${SLOW}r1 $cap; on $SLOW tc qdisc replace dev rail1 $cap""",
    "disk": """echo "env LD_PRELOAD=$FAULTS_LIBRARY ASAN_OPTIONS=verify_asan_link_order=0" \\
                    "FAULTS='call=pwrite path=/tree/ do=delay value=200'" >wrapper""",
    "cpu": """echo 'yes >/dev/null 2>&1 & exec nice -n 7 "$@"' >crowded
              echo taskset -c 0 sh crowded >wrapper""",
    "nothing": "",
}
STAGE = """
launch 2 bash -c '[[ $(hostname) != '$SLOW' ]] || eval "set -- $(<wrapper) ${*@Q}"; exec "$@"' bash \\
  datastage -rT --report report.json $SHARED/data $LOCAL/data
for node in $CLUSTER/n?; do cmp $SOURCE_DIR/data/file $node/local/data/file; done
"""
BOTTLENECKS = {"storage": "read", "nic": "transfer", "disk": "write", "cpu": "cpu"}
IS_MATRIX = bool(os.environ.get("DIAGNOSIS_MATRIX"))


def stage_with(tmp_path, part, node, *caps):
    make_tree(tmp_path, {"source/data/file": (96 if part == "cpu" else 24) * MIB, "wrapper": b""})
    out = on_testbed(f"SLOW={node}\n{SLOWDOWNS[part]}\n{STAGE}", "--nodes", NODES, "--source",
                     tmp_path / "source", *caps, cwd=tmp_path)
    return out, json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize("part, node", [(part, f"n{at}") for part in BOTTLENECKS for at in range(NODES)]
                         if IS_MATRIX else [("storage", "n1"), ("nic", "n2"), ("disk", "n0")])
def test_the_slow_part_of_the_slow_node_is_named(tmp_path, part, node):
    caps = ["--source-mbps", 12] if part == "storage" else ["--nic-mbps", 20]
    out, report = stage_with(tmp_path, part, node, *caps)
    assert [(slow["host"], slow["cause"]) for slow in report["slow_nodes"]] == [(node, part)], out
    assert report["slowest_node"] == node
    assert re.search(rf"^LIMIT .* slowest_node={node} cause={part} .*\nSLOW .*\nADVICE .*\nDONE", out, re.M)
    assert not IS_MATRIX or report["bottleneck"] in (BOTTLENECKS[part], "start"), out


@pytest.mark.parametrize("bottleneck, caps", [("transfer", ["--nic-mbps", 5]),
                                              *[("read", ["--source-mbps", 12])] * IS_MATRIX])
def test_no_node_is_named_among_equals(tmp_path, bottleneck, caps):
    out, report = stage_with(tmp_path, "nothing", "none", *caps)
    assert (report["slowest_node"], report["slow_nodes"]) == ("", []), out
    assert all(node["rates"]["nic"] for node in report["nodes"])
    assert not IS_MATRIX or f"LIMIT bottleneck={bottleneck}\n" in out


def test_waiting_for_the_lock_is_a_phase_of_its_own(solo, tmp_path):
    source = make_tree(tmp_path / "source", {"file": 10})
    holder = Run(solo, source, rules=["call=pwrite times=1 do=wait"])
    holder.wait_for("wait")
    waiter = Run(solo, source, "--report", tmp_path / "report")
    assert "waiting for another run" in waiter.process.stderr.readline()
    holder.go_on().finish()
    waiter.finish()
    phases = [phase["name"] for phase in json.loads((tmp_path / "report").read_text())["phases"]]
    assert phases == ["start", "walk", "lock", "survey", "move", "publish"]


def test_report_says_what_was_run_and_who_failed(cluster, tmp_path):
    source = make_tree(tmp_path / "it's\n", {"file": MIB})
    words = ["--min-nodes", 2, "--report", tmp_path / "report", "-rT", source, "data"]
    stage(cluster, tmp_path, operands=words, env={"PBS_JOBID": "7.head"},
          rules=[f"call=pwrite path={cluster.nodes[1]} do=ENOSPC"])
    assert snapshot(cluster.nodes[2] / "data") == snapshot(source)
    report = json.loads((tmp_path / "report").read_text())
    assert (report["sources"], report["destination"]) == ([f"{tmp_path}/it's\\n"], "data")
    assert report["options"] == ["--min-nodes=2", f"--report={tmp_path}/report", "--recursive",
                                 "--no-target-directory"]
    assert report["job_id"] == os.environ.get("SLURM_JOB_ID", "7.head")
    started = datetime.strptime(report["date"], "%Y-%m-%dT%H:%M:%S%z")
    assert 0 <= (datetime.now(timezone.utc) - started).total_seconds() < 600
    failed, = report["failed_hosts"]
    assert failed["host"] == "n1" and "No space left" in failed["reason"]
