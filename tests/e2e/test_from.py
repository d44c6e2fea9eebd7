"""--from: a source that only one node has."""

import json
import os
import re

import pytest
from faults import STATE, stage
from harness import MIB, Cluster, make_tree, on_testbed, snapshot

FILES = {"large": 6 * MIB + 1, "dir/small": 100, "dir/empty": 0, "other": 300_000}


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(2, 2, 2))


def history_of(root):
    """Shows any change at or below `root`."""
    return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns) for path in [root, *root.rglob("*")]}


def stage_from(cluster, host, *operands, **settings):
    return stage(cluster, cluster.root / host / "model", "--from", host, operands=operands, **settings)


@pytest.mark.parametrize("host", ["n0", "n2"])
@pytest.mark.parametrize("operands", [
    ["-r", "model", "model"], ["-rT", "model", "model"], ["-r", "model", "."],
    ["-rf", "--delete", "--chmod=u+w", "model/.", "model"]], ids=" ".join)
def test_the_same_path_leaves_the_original_alone(cluster, host, operands):
    original = make_tree(cluster.root / host / "model", FILES)
    before = history_of(cluster.root / host)
    run = stage_from(cluster, host, *operands)
    cluster.assert_copies(original, "model")
    assert {event.rank // 2 for event in run.events("count")} == {int(host[1])}
    again = stage_from(cluster, host, *operands)
    assert "-rf" in operands or again.source_bytes() == 0
    stage_from(cluster, host, "--verify", *operands)
    assert history_of(cluster.root / host) == before


def test_another_path_gives_the_origin_a_copy_too(cluster):
    original = make_tree(cluster.root / "n1/model", FILES)
    before = history_of(original)
    stage_from(cluster, "n1", "-rT", "model", "data")
    cluster.assert_copies(original, "data")
    assert history_of(original) == before


def test_files_as_operands(cluster):
    make_tree(cluster.root / "n1", {"a": 2 * MIB, "b": 5})
    before = history_of(cluster.root / "n1")
    stage_from(cluster, "n1", "a", "a")
    stage_from(cluster, "n1", "-t", ".", "a", "b")
    for name in "ab":
        cluster.assert_copies(cluster.root / "n1" / name, name)
    assert history_of(cluster.root / "n1") == before


def test_changes_reach_the_copies_and_the_origin_may_change(cluster):
    original = make_tree(cluster.root / "n0/model", FILES)
    stage_from(cluster, "n0", "-rT", "model", "model")
    (original / "dir/small").unlink()
    make_tree(original, {"other": 300_000}, seed=2)
    assert stage_from(cluster, "n0", "-rT", "model", "model").moved() == 300_000
    cluster.assert_copies(original, "model")

    # What n0 had by itself is no leftover, though n1 lacks it now. On n2 it is one.
    second = cluster.root / "n1/model"
    (second / "other").unlink()
    before = history_of(second.parent)
    stage_from(cluster, "n1", "--delete", "-rT", "model", "model")
    assert (original / "other").exists() and snapshot(cluster.root / "n2/model") == snapshot(second)
    assert history_of(second.parent) == before


def test_verify_finds_a_bad_copy(cluster):
    make_tree(cluster.root / "n1/model", FILES)
    stage_from(cluster, "n1", "-rT", "model", "model")
    (cluster.root / "n2/model/other").write_bytes(bytes(300_000))
    run = stage_from(cluster, "n1", "--verify", "-rT", "model", "model", status=1)
    assert "n2: 'model/other'" in run.stderr


def test_a_dry_run_changes_nothing(cluster):
    make_tree(cluster.root / "n1/model", FILES)
    run = stage_from(cluster, "n1", "--dry-run", "-rT", "model", "model")
    assert "model/other -> model/other (300000 bytes)\n" in run.stdout and run.moved() == sum(FILES.values())
    assert [os.listdir(node) for node in cluster.nodes] == [[], ["model"], []]


def test_a_failure_keeps_the_work_and_a_bad_node_drops_out(cluster):
    original = make_tree(cluster.root / "n1/model", FILES)
    before = history_of(original.parent)
    rules = [f"call=fchmod path={cluster.nodes[0]}/.model.datastage/partial/tree/large do=EIO"]
    stage_from(cluster, "n1", "-rT", "model", "model", rules=rules, status=4)
    run = stage_from(cluster, "n1", "--min-nodes=2", "-rT", "model", "model", rules=rules)
    assert run.source_bytes() < MIB and "good=2 bad=1" in run.stdout
    assert snapshot(cluster.root / "n2/model") == snapshot(original) and history_of(original.parent) == before


def test_an_original_on_shared_storage_is_not_written_through_another_node(cluster, tmp_path):
    original = make_tree(tmp_path / "model", FILES)
    before = history_of(original)
    run = stage_from(cluster, "n1", "-rfT", original, original, status=2)
    assert "onto or into itself" in run.error() and history_of(original) == before
    assert not (tmp_path / STATE.replace("data.", "model.", 1)).exists()


@pytest.mark.parametrize("host, status, message", [
    ("gpu7", 2, "--from 'gpu7' names no node of this job, whose hosts are n[0-2]"),
    ("n0", 3, "'model' does not exist on n0; --from would work with n[1-2]"),
])
def test_errors_say_what_would_work(cluster, host, status, message):
    for node in cluster.nodes[1:]:
        make_tree(node / "model", {"file": 1})
    assert stage_from(cluster, host, "-rT", "model", "data", status=status).error().endswith(message)
    assert not any((node / STATE).exists() for node in cluster.nodes)


@pytest.mark.parametrize("typed", ["N1", "n1.cluster.example", " n1\r"])
def test_a_host_is_found_as_people_type_it(cluster, typed):
    original = make_tree(cluster.root / "n1/model", {"file": 10})
    cluster.run("--from", typed, "-rT", "model", "model")
    cluster.assert_copies(original, "model")


def test_each_byte_leaves_the_origin_once_over_all_its_nics(tmp_path):
    size = 48 * MIB
    make_tree(tmp_path / "model", {"large": size, "old": 1})
    out = on_testbed(r"""
        cp -r model $CLUSTER/n2/local
        launch 2 datastage --from n2 --report report -r $LOCAL/model $LOCAL/model
        rm $CLUSTER/n2/local/model/old
        launch 2 datastage --from n2 -r $LOCAL/model $LOCAL/model 2>&1
        for node in n0 n1 n3 n4; do diff -r $CLUSTER/{n2,$node}/local/model; done""",
                     "--nodes", 5, cwd=tmp_path)
    assert re.search(r"removed '.*/model/old'", out), out
    origin = json.loads((tmp_path / "report").read_text())["nodes"][2]
    assert all(0.45 * size < nic["tx_bytes"] < 0.55 * size for nic in origin["nics"]), origin["nics"]
