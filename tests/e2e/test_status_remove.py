"""--status and --remove."""

import json
import os
import re
import shutil
import time

import pytest
from cache_site import Cache, held
from faults import STATE, Solo, flip_byte
from harness import MIB, Cluster, finish, make_tree, snapshot
from test_upgrade import as_version_1_left_it, source  # noqa: F401
from users import ALICE, BOB, IS_ROOT, public_site


@pytest.fixture
def cache(tmp_path):
    return Cache(Solo(tmp_path / "nodes"), tmp_path)


def test_status_tells_the_nodes_apart(tmp_path):
    cache = Cache(Cluster(tmp_path / "nodes", (2, 1, 1, 1)), tmp_path)
    cache.running(7)
    cache.stage("a", job=7)
    cache.stage("b", "--split", "--copies=2")
    flip_byte(cache.nodes[2] / "a/sub/config")
    (cache.nodes[3] / "a/weights-1").unlink()
    before = [snapshot(node) for node in cache.nodes]
    table = cache.run("--status", ".", "--report", tmp_path / "status.json").stdout
    assert [snapshot(node) for node in cache.nodes] == before
    assert (tmp_path / "asked").read_text() == "\n"

    rows = [re.split(r"  +", line) for line in table.splitlines()]
    assert [row[:3] + row[4:] for row in rows] == [
        ["COPY", "SOURCE", "SIZE", "STATE", "NODES", "IN USE BY"],
        ["./a", str(cache.source("a")), "4.0 MiB", "whole", "n[0-1]", "Slurm job 7"],
        ["./a", str(cache.source("a")), "4.0 MiB", "changed", "n2", "Slurm job 7"],
        ["./a", str(cache.source("a")), "2.0 MiB", "incomplete", "n3", "Slurm job 7"],
        ["./b", f"{cache.source('b')} (split)", "2.0 MiB", "whole", "n[0-3]", "-"]]
    report = json.loads((tmp_path / "status.json").read_text())
    assert report["nodes"] == list(report["free_bytes"]) == ["n0", "n1", "n2", "n3"]
    assert abs(report["copies"][0].pop("last_use") - time.time()) < 600
    assert report["copies"][0] == {
        "path": "./a", "sources": [str(cache.source("a"))], "source_count": 1, "split": False, "files": 3,
        "bytes": 4 * MIB + 100, "state": "whole", "whole": True, "in_use": True, "used_by": ["Slurm job 7"],
        "nodes": ["n0", "n1"]}


def test_status_shows_a_run_at_work_and_what_it_left(cache):
    running = cache.start("-rT", cache.source("a"), "a", rules=["call=renameat path=/pending/ do=wait"])
    running.wait_for("wait")
    assert [copy["state"] for copy in cache.status()] == ["staging"]
    running.process.kill()
    running.finish(-9)
    [copy] = cache.status()
    assert (copy["state"], copy["sources"]) == ("incomplete", [str(cache.source("a"))])
    assert copy["bytes"] >= 4 * MIB
    cache.run("--remove", "a")
    assert os.listdir(cache.node) == []


@pytest.mark.parametrize("name", ["new\nline \x1b[31m\"", "x" * 250, ".hidden"], ids=["odd", "long", "dot"])
def test_any_name_is_listed_and_removed(cache, name):
    cache.stage("a", to=name)
    assert [copy["path"] for copy in cache.status()] == [f"./{name}"]
    table = cache.run("--status", ".").stdout
    assert table.count("\n") == 2 and "\x1b" not in table
    cache.run("--remove", name)
    assert os.listdir(cache.node) == []


def test_single_files_and_several_sources(cache):
    cache.run(cache.source("a") / "weights-1", "file")
    cache.run("-r", "-t", "set", cache.source("a"), cache.source("b"))
    assert [(copy["path"], copy["source_count"], copy["whole"]) for copy in cache.status()] == [
        ("./file", 1, True), ("./set", 2, True)]
    assert "only a part of the copy" in cache.run("--remove", "set/a", status=2).error()
    for name in (".file.datastage", "set/"):
        cache.run("--remove", name)
    assert os.listdir(cache.node) == []
    assert cache.run("--status", "missing").stdout == "no copies in 'missing' on n0\n"


def test_status_overwrites_only_a_report(cache):
    make_tree(cache.node, {"notes": b"mine"})
    cache.run("--status", ".", "--report", "notes", status=2)
    assert (cache.node / "notes").read_bytes() == b"mine"
    for _ in range(2):
        cache.run("--status", ".", "--report", "status.json")


def test_user_removes_read_only_folders_on_every_node():
    with public_site() as site:
        files = {f"{number % 7}/deep/{number}": 9 for number in range(300)}
        tree = make_tree(site.scratch("shared") / "data", files)
        os.link(tree / "0/deep/0", tree / "twin")
        (tree / "link").symlink_to("0")
        ALICE.own(tree)
        cluster = Cluster(site.scratch("nodes"), (2, 2, 2))
        for node in cluster.nodes:
            node.chmod(0o1777)

        def datastage(account, *words, status=0):
            return finish(site.start(account, *words, cluster=cluster), status)

        datastage(ALICE, "-rT", "--chmod", "a-w", tree, "data")
        if IS_ROOT:
            datastage(BOB, "--remove", "data", status=2)
        (cluster.nodes[0] / "data/1/deep").chmod(0)
        for name in ("data", STATE):
            os.rename(cluster.nodes[2] / name, site.root / name)
        result = datastage(ALICE, "-q", "--remove", "data")
        assert result.stderr == "datastage: removed 'data' on n[0-1]\n" and "DONE files=301 " in result.stdout
        assert [os.listdir(node) for node in cluster.nodes] == [[], [], []]


def test_remove_keeps_what_is_not_datastages(cache, tmp_path):
    cache.stage("a")
    cache.stage("b", to="a/inner")
    make_tree(cache.node, {"a/notes": b"mine"})
    flip_byte(cache.node / "a/weights-1")
    (cache.node / "a/sub").rename(tmp_path / "moved")
    (cache.node / "a/sub").symlink_to(tmp_path / "moved")
    before, moved = snapshot(cache.node / "a"), snapshot(tmp_path / "moved")
    assert "kept a part of 'a' on n0" in cache.run("--remove", "a", "-q").stderr
    assert snapshot(cache.node / "a") == before and snapshot(tmp_path / "moved") == moved
    assert os.listdir(cache.node) == ["a"]


def test_remove_spares_the_original(tmp_path):
    cache = Cache(Cluster(tmp_path / "nodes", (1, 1)), tmp_path)
    shutil.copytree(cache.source("a"), cache.node / "a")
    cache.run("--from", "n0", "-rT", "a", "a")
    assert "left 'a' alone on n0" in cache.run("--remove", "a").stderr
    assert snapshot(cache.node / "a") == snapshot(cache.source("a")) and os.listdir(cache.nodes[1]) == []


def test_remove_refuses_on_all_nodes_if_one_uses_the_copy(tmp_path):
    cache = Cache(Cluster(tmp_path / "nodes", (1, 1)), tmp_path)
    cache.stage("a")
    with held(cache.nodes[1] / "a"):
        assert f"in use by process {os.getpid()} (" in cache.run("--remove", "a", status=2).error()
    cache.assert_has("a")


def test_refusals_and_dry_run_change_nothing(cache):
    cache.running(7)
    cache.stage("a", job=7)
    cache.stage("b")
    flip_byte(cache.node / ".b.datastage/record/lane.0", 60)
    make_tree(cache.node, {"own/file": b"mine"})
    before = cache.trees()
    for path, why in {"a": "in use by Slurm job 7", "b": "is damaged", "own": "not a copy", ".": "not a copy",
                      "a/sub": "only a part", "gone": "there is no 'gone'"}.items():
        assert why in cache.run("--remove", path, status=2).error()
    for words in (["a", "b"], ["a", "--remove", "b"], ["a", "--exclude", "sub"], ["a", "--verify"], [""]):
        cache.run("--remove", *words, job=7, status=2)
    assert "would remove 'a'" in cache.run("--remove", "a", "--dry-run", job=7).stderr
    assert [copy["state"] for copy in cache.status()] == ["whole", "unreadable"]
    assert cache.trees() == before
    cache.run("--remove", "a", job=7)
    assert not (cache.node / "a").exists()


def test_run_that_waits_for_a_removal_stages_afresh(cache):
    cache.stage("a")
    removal = cache.start("--remove", "a", rules=["call=unlinkat path=n0/a/ do=wait"])
    removal.wait_for("wait")
    staging = cache.start("-rT", cache.source("a"), "a")
    assert "waiting for another run" in staging.process.stderr.readline()
    removal.go_on().finish()
    assert staging.finish().moved() == 4 * MIB + 100
    cache.assert_has("a")


def test_copy_of_version_1_is_listed_and_removed(source, cache):  # noqa: F811
    as_version_1_left_it(cache.cluster)
    [copy] = cache.status()
    assert (copy["path"], copy["sources"], copy["state"]) == ("./data", [str(source)], "whole")
    flip_byte(cache.node / "data/edited")
    cache.run("--remove", "data")
    assert set(snapshot(cache.node)) == {".", "data", "data/edited", "data/users"}
