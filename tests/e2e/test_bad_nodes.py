"""Nodes whose view of the source, disk or NIC is bad: the others feed them, or go on without them."""

import json
import os
import re
import signal
import time

import pytest
from faults import Run, assert_staged, assert_unpublished, assert_untouched, stage, wait_until
from harness import MIB, Cluster, make_tree, on_testbed, snapshot


@pytest.fixture
def source(tmp_path):
    small = {f"small/{number}": 3000 * number for number in range(20)}
    return make_tree(tmp_path / "source", {"large": 12 * MIB + 1, **small})


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(1, 1, 1, 1))


class Lists:
    def __init__(self, folder):
        self.paths = folder / "good", folder / "bad"
        self.options = ["--good-nodes", self.paths[0], "--bad-nodes", self.paths[1]]

    def read(self):
        return [path.read_text().splitlines() for path in self.paths]


@pytest.fixture
def lists(tmp_path):
    return Lists(tmp_path)


def assert_copies_only_on(cluster, source, hosts):
    for node in cluster.nodes:
        if node.name in hosts:
            assert snapshot(node / "data") == snapshot(source), node.name
        else:
            assert not (node / "data").exists(), node.name


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("calls, action, why", [
    ("pread", "EIO", "Input/output error"),
    ("pread", "hang", "no answer"),
    ("openat,fstatat,pread", "ESTALE", "Stale file handle"),
    ("openat,fstatat,pread", "hang", "no answer"),
])
def test_a_node_that_cannot_read_is_fed_and_named(cluster, source, rank, calls, action, why):
    run = stage(cluster, source, rules=[f"call={calls} path={source} rank={rank} do={action}"])
    assert re.search(rf"warning: n{rank} is fed by the other nodes: .*{why}", run.stderr), run.stderr
    assert_staged(cluster, source)


def test_a_file_that_no_node_can_read_blames_no_node(cluster, source, lists):
    run = stage(cluster, source, "--min-nodes=2", *lists.options, status=3,
                rules=[f"call=pread path={source}/small/7 do=EIO"])
    assert run.error().endswith("small/7': Input/output error")
    assert len(run.events("EIO")) < 5 and lists.read() == [[], []]
    assert_unpublished(cluster)


def test_a_source_that_hangs_everywhere_ends_the_run(cluster, source, lists):
    run = stage(cluster, source, "--timeout=2", "--min-nodes=2", *lists.options, status=5,
                rules=[f"call=pread path={source}/small/7 do=hang"])
    assert "stalled: cannot read" in run.stderr and lists.read() == [[], []]
    assert_unpublished(cluster)


def test_another_reader_does_not_hide_a_source_that_differs(cluster, source):
    run = stage(cluster, source, rules=[f"call=fstat path={source}/large rank=2 do=newer"], status=3)
    assert re.search(r"on n2 .*large' changed", run.error())
    assert_unpublished(cluster)


def test_a_missing_mount_is_fed_but_a_missing_operand_is_an_error(source):
    out = on_testbed(r"""
        on n0 umount $SHARED
        launch 2 datastage -rT $SHARED/source $LOCAL/data 2>&1
        for node in n0 n1 n2; do diff -r $SOURCE_DIR/source $CLUSTER/$node/local/data; done
        launch 2 datastage --verify -rT $SHARED/source $LOCAL/data 2>&1

        mkdir $CLUSTER/n{0,1}/local/own
        launch 1 datastage -rT $LOCAL/own $LOCAL/other 2>&1 || echo status $?
        """, "--nodes", 3, "--source", source.parent)
    assert out.count("warning: n0 is fed by the other nodes") == 2 and out.count("DONE") == 2, out
    assert re.search(r"status [23]\n", out), out


DISK_FAULTS = {
    "full from the start": ("call=fstatfs path={node} do=free-bytes value=4096", "no room"),
    "read-only": ("call=mkdirat path={node} do=EROFS", "Read-only file system"),
    "fills up": ("call=pwrite path={node} after=5 do=ENOSPC", "No space left"),
    "cannot sync": ("call=fsync,syncfs path={node} do=EIO", "Input/output error"),
    "hangs": ("call=pwrite path={node} after=5 do=hang", "(stalled|disk is so slow)"),
    "hangs from the start": ("call=statx,mkdirat path={node} do=hang", "stalled"),
}


@pytest.mark.parametrize("bad", [0, 2])
@pytest.mark.parametrize("fault", DISK_FAULTS)
def test_a_node_with_a_bad_disk_drops_out(tmp_path, source, lists, fault, bad):
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 2, 2))
    rule, why = DISK_FAULTS[fault]
    timeout = 3 if "hangs" in fault else 60
    run = stage(cluster, source, "--min-nodes=2", "--timeout", timeout, *lists.options,
                rules=[rule.format(node=cluster.nodes[bad])])
    good = [node.name for node in cluster.nodes if node != cluster.nodes[bad]]
    assert re.search(rf"warning: n{bad} drops out: .*{why}", run.stderr), run.stderr
    assert run.stdout.endswith("nodes=3 lanes=2 good=2 bad=1\n") and lists.read() == [good, [f"n{bad}"]]
    assert_copies_only_on(cluster, source, good)
    assert run.source_bytes() < 18 * MIB


def test_a_node_that_drops_out_keeps_its_old_copy_and_catches_up_later(cluster, source):
    stage(cluster, source)
    old = snapshot(source)
    make_tree(source, {"large": 5 * MIB, "new": 10}, seed=2)
    stage(cluster, source, "--min-nodes", "75%", rules=["call=fsync,syncfs rank=1 do=EIO"])
    assert [snapshot(node / "data") == old for node in cluster.nodes] == [False, True, False, False]
    assert stage(cluster, source).source_bytes() == 0
    assert_staged(cluster, source)


def test_the_last_node_still_follows_the_rule_for_several(tmp_path, source):
    pair = Cluster(tmp_path / "nodes", ranks=(1, 1))
    stage(pair, source)
    (source / "small/1").unlink()
    stage(pair, source, "--min-nodes=1", rules=[f"path={pair.nodes[0]} do=EIO"])
    assert snapshot(pair.nodes[1] / "data") == snapshot(source)


def test_nodes_drop_out_one_after_another(cluster, source, lists):
    rules = ["call=pwrite rank=0 do=EIO", "call=fsync,syncfs rank=1 do=EIO",
             f"call=pread path={source} rank=2 do=EIO"]
    stage(cluster, source, "--min-nodes=2", *lists.options, rules=rules)
    assert lists.read() == [["n2", "n3"], ["n0", "n1"]]
    assert_copies_only_on(cluster, source, ["n2", "n3"])


@pytest.mark.parametrize("options", [[], ["--min-nodes=3"]])
def test_too_many_bad_nodes_fail_the_run_and_are_listed(cluster, source, lists, options):
    lists.paths[0].write_text("stale\n")
    rules = [f"call=fstatfs path={cluster.nodes[bad]} do=free-bytes value=4096" for bad in (0, 3)]
    stage(cluster, source, *options, *lists.options, rules=rules, status=4)
    assert lists.read() == [[], ["n0", "n3"]]
    assert_unpublished(cluster)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_stopped_rank_puts_its_host_on_the_list(cluster, source, lists, rank):
    stage(cluster, source, "--timeout=2", *lists.options, status=5,
          rules=[f"call=pwrite rank={rank} times=1 do=signal value={signal.SIGSTOP:d}"]).assert_all_ended()
    assert lists.read() == [[], [f"n{rank}"]]


def test_a_slow_disk_drops_out_only_if_allowed(cluster, tmp_path, lists):
    source = make_tree(tmp_path / "source", {"large": 48 * MIB})
    rules = ["call=pwrite rank=1 do=delay value=500"]
    run = stage(cluster, source, "--min-nodes=3", "-n1", *lists.options, rules=rules)
    assert "n1 drops out: its disk is so slow" in run.stderr
    assert_copies_only_on(cluster, source, ["n0", "n2", "n3"])

    stage(cluster, source, *lists.options, rules=[rules[0] + " times=4"])
    assert lists.read() == [["n0", "n1", "n2", "n3"], []]


def test_a_slow_nic_drops_out(tmp_path):
    make_tree(tmp_path / "shared/data", {"large": 48 * MIB})
    out = on_testbed(r"""
        cap="root tbf rate 2mbps burst 512kb limit 16mb"
        tc qdisc replace dev n2r0 $cap; on n2 tc qdisc replace dev rail0 $cap
        launch 1 datastage --min-nodes 3 -r $SHARED/data $LOCAL 2>&1
        for node in n0 n1 n3; do diff -r $SOURCE_DIR/data $CLUSTER/$node/local/data; done
        test ! -e $CLUSTER/n2/local/data""", "--rails", 1, "--nic-mbps", 40, "--source", tmp_path / "shared")
    assert "n2 drops out: its NIC is so slow" in out and "good=3 bad=1" in out, out


def test_verify_counts_the_good_nodes(cluster, source, lists):
    stage(cluster, source)
    (cluster.nodes[1] / "data/large").unlink()
    stage(cluster, source, "--verify", *lists.options, status=1)
    assert lists.read() == [["n0", "n2", "n3"], ["n1"]]
    assert "good=3 bad=1" in stage(cluster, source, "--verify", "--min-nodes=3").stdout


@pytest.mark.parametrize("needed", [2, 3])
def test_a_dry_run_says_who_would_drop_out(cluster, source, lists, needed):
    run = stage(cluster, source, "--dry-run", "--min-nodes", needed, *lists.options,
                rules=[f"call=fstatfs path={cluster.nodes[0]} do=free-bytes value=4096"])
    assert run.stdout.count("-> data/large") == 1 and lists.read() == [["n1", "n2", "n3"], ["n0"]]
    assert_untouched(cluster)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_signal_ends_the_nodes_that_go_on_and_those_that_do_not(cluster, source, lists, rank):
    rules = [f"call=fstatfs path={cluster.nodes[0]} do=free-bytes value=4096",
             "call=pwrite rank=2 times=1 do=wait"]
    run = Run(cluster, source, "--min-nodes=3", *lists.options, rules=rules)
    run.wait_for("wait")
    os.kill(next(event.pid for event in run.events("start") if event.rank == rank), signal.SIGTERM)
    assert "interrupted by SIGTERM" in run.finish(5).error() and lists.read() == [[], ["n0"]]
    assert_unpublished(cluster)


def test_a_list_of_paths_serves_the_nodes_that_go_on(cluster, source, tmp_path):
    (tmp_path / "list").write_text("large\nsmall\n")
    stage(cluster, source, "--min-nodes=3", "--files-from", tmp_path / "list",
          rules=["call=pwrite rank=0 after=2 do=EIO"])
    assert_copies_only_on(cluster, source, ["n1", "n2", "n3"])


@pytest.mark.parametrize("options, message", [
    (["--min-nodes=2"], "asks for 2 nodes, but the job has 1"),
    (["--min-nodes=0"], "a number of nodes"),
    (["--min-nodes=101%"], "a number of nodes"),
    (["--good-nodes=a", "--bad-nodes=a"], "the same file"),
    (["--bad-nodes={source}/large"], "not a list of hosts"),
    (["--good-nodes=missing/list"], "missing/list"),
])
def test_mistakes_change_nothing(solo, source, options, message):
    before = snapshot(source)
    run = stage(solo, source, *(option.format(source=source) for option in options), status=2)
    assert message in run.stderr and snapshot(source) == before
    assert_unpublished(solo)


def test_only_the_cold_node_receives_and_all_warm_ones_send(tmp_path):
    size = 48 * MIB
    make_tree(tmp_path / "shared/data", {"large": size})
    on_testbed(r"""
        launch 1 datastage -qr $SHARED/data $LOCAL
        rm -r $CLUSTER/n1/local/data
        launch 1 datastage -qr --report report $SHARED/data $LOCAL
        diff -r $SOURCE_DIR/data $CLUSTER/n1/local/data""", "--rails", 1, "--source", tmp_path / "shared",
               cwd=tmp_path)
    nodes = json.loads((tmp_path / "report").read_text())["nodes"]
    sent = [node["nics"][0]["tx_bytes"] for node in nodes if node["host"] != "n1"]
    assert size <= sum(sent) < 1.1 * size and min(sent) > size / 10
    assert not any(node["source_bytes"] for node in nodes)


@pytest.fixture(scope="module", autouse=True)
def ageing_source(tmp_path_factory):
    files = {f"{'down/' * depth}{number}": 4000 for depth in range(1, 7) for number in range(200)}
    return make_tree(tmp_path_factory.mktemp("deep") / "source", files), time.monotonic()


@pytest.fixture
def deep_source(ageing_source):
    """Its walk takes several rounds. Files that have changed in the last ten seconds would not move early."""
    source, made = ageing_source
    wait_until(lambda: time.monotonic() > made + 11)
    return source


def slow_walk(source):
    return [f"call=getdents64 path={source} do=delay value=100"]


def test_files_move_during_the_walk(tmp_path, deep_source):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    run = stage(cluster, deep_source, rules=[*slow_walk(deep_source), "call=pwrite path=tree/ do=log"])
    actions = [event.action for event in run.events()]
    assert "delay" in actions[actions.index("log"):]
    assert run.source_bytes() == 1200 * 4000
    assert_staged(cluster, deep_source)


def test_an_error_late_in_the_walk_publishes_nothing_and_keeps_the_work(tmp_path, deep_source):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    rules = slow_walk(deep_source)
    stage(cluster, deep_source, rules=[*rules, f"call=getdents64 path={'down/' * 5}down do=EIO"], status=3)
    assert_unpublished(cluster)
    assert stage(cluster, deep_source).source_bytes() < 1200 * 4000
    assert_staged(cluster, deep_source)


def test_a_copy_that_cannot_fit_stops_the_walk(tmp_path, deep_source):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    room = 2 * MIB
    run = stage(cluster, deep_source, status=4, rules=[
        *slow_walk(deep_source), f"call=fstatfs path={cluster.nodes[1]} do=free-bytes value={room}",
        "call=pwrite path=tree/ rank=1 do=log"])
    assert "on n1 (rank 1, phase walk): no room" in run.error()
    assert sum(event.bytes for event in run.events("log")) < room
    assert not any(event.path.endswith("down/" * 5 + "down") for event in run.events("delay"))
    assert_unpublished(cluster)
