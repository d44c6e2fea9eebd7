"""--split: each node gets a share of the files."""

import json
import os
import re
import shutil
from collections import Counter

import pytest
from faults import STATE, assert_unpublished, stage
from harness import KIB, MIB, Cluster, make_tree, on_testbed, snapshot

SHARDS = {f"part{number % 2}/shard.{number:03}.tar": 100 * KIB * (1 + number) for number in range(24)}


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", SHARDS)


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(2, 2, 2, 2))


def shares(cluster, source, nodes=None):
    """The files and links of each node, all of which must be the source's. Every node has every directory."""
    whole = snapshot(source)
    directories = {path for path, entry in whole.items() if entry[0] == "d"}
    found = [snapshot(node / "data") for node in nodes or cluster.nodes]
    for entries in found:
        assert entries.items() <= whole.items() and directories <= entries.keys()
    return [entries.keys() - directories for entries in found]


def assert_dealt(found, copies=1, paths=SHARDS):
    assert Counter(path for share in found for path in share) == {path: copies for path in paths}


def test_shares_are_equal_and_each_node_reads_its_own(cluster, source, tmp_path):
    run = stage(cluster, source, "--split", "--report", tmp_path / "report",
                rules=["call=MPI_Irecv path=data do=log"])
    found = shares(cluster, source)
    assert_dealt(found)
    sizes = [sum(SHARDS[path] for path in share) for share in found]
    assert [len(share) for share in found] == [6] * 4 and len(set(sizes)) == 1
    assert not run.events("log") and run.source_bytes() == sum(sizes)
    nodes = json.loads((tmp_path / "report").read_text())["nodes"]
    assert [(node["share_files"], node["share_bytes"]) for node in nodes] == [(6, size) for size in sizes]

    again = stage(cluster, source, "--split")
    assert again.source_bytes() == 0 and again.moved() == 0 and shares(cluster, source) == found


def test_the_deal_depends_only_on_names_sizes_nodes_and_seed(tmp_path, source):
    def deal(name, ranks, origin, *options):
        cluster = Cluster(tmp_path / name, ranks)
        stage(cluster, origin, "--split", *options)
        return shares(cluster, origin)

    first = deal("a", (1, 1, 1), source)
    assert deal("b", (3, 2, 3), make_tree(tmp_path / "twin", SHARDS, seed=2)) == first
    assert not any(share in first for share in deal("c", (1, 1, 1), source, "--seed=1"))


@pytest.mark.parametrize("nodes, copies, groups", [(4, 2, [2, 2]), (5, 2, [3, 2]), (3, 3, [1, 1, 1])])
def test_each_group_holds_one_set_that_is_read_once(tmp_path, source, nodes, copies, groups):
    cluster = Cluster(tmp_path / "nodes", ranks=(1,) * nodes)
    assert stage(cluster, source, "--split", "--copies", copies).source_bytes() == sum(SHARDS.values())
    found = shares(cluster, source)
    for size in groups:
        assert_dealt(found[:size])
        found = found[size:]


def test_companions_stay_together_and_common_files_go_everywhere(cluster, tmp_path):
    pairs = {f"x{number}.{suffix}": 1000 + number for number in range(8) for suffix in ("bin", "bin.idx")}
    source = make_tree(tmp_path / "source", {
        **pairs, **{f"blobs/{number}": 2 * MIB for number in range(4)}, "x0.json": 5, "meta/deep/labels": 5})
    (source / "store").symlink_to("blobs")
    for number in range(4):
        os.link(source / f"x{number}.bin", source / f"twin{number}")
        (source / f"link{number}").symlink_to(f"store/{number}")
        (source / f"chain{number}").symlink_to(f"link{number}")
    stage(cluster, source, "--split", "--common", "*.json", "--common", "meta/")
    common = {"x0.json", "meta/deep/labels", "store"}
    found = shares(cluster, source)
    assert all(common <= share for share in found)
    files = {path for path, entry in snapshot(source).items() if entry[0] != "d"}
    assert_dealt([share - common for share in found], paths=files - common)
    for node, share in zip(cluster.nodes, found):
        for number in range(4):
            for names in ([f"x{number}.bin", f"x{number}.bin.idx", f"twin{number}"],
                          [f"blobs/{number}", f"link{number}", f"chain{number}"]):
                assert len({name in share for name in names}) == 1
                assert names[0] not in share or (node / "data" / names[0]).samefile(node / "data" / names[2])
    stage(cluster, source, "--split", "--common", "*.json", "--common", "meta/", "--verify")


@pytest.mark.parametrize("ranks, options",
                         [((2,) * 4, ["--seed=1"]), ((1,) * 6, []), ((3,) * 4, ["--copies=2"])],
                         ids=["another seed", "more nodes", "more copies"])
def test_a_reshuffle_reads_nothing_and_leaves_only_the_new_share(cluster, source, tmp_path, ranks, options):
    stage(cluster, source, "--split")
    cluster = Cluster(cluster.root, ranks)
    run = stage(cluster, source, "--split", "-q", *options)
    assert run.source_bytes() == 0 and "which --split gives to another node" in run.stderr
    fresh = Cluster(tmp_path / "fresh", (1,) * len(ranks))
    stage(fresh, source, "--split", *options)
    assert shares(cluster, source) == shares(fresh, source)
    assert all(sorted(os.listdir(node / STATE)) == ["lock", "record"] for node in cluster.nodes)


def test_from_whole_copies_to_shares_and_back(cluster, source):
    stage(cluster, source)
    assert stage(cluster, source, "--split").moved() == 0
    assert_dealt(shares(cluster, source))
    assert stage(cluster, source).source_bytes() == 0
    cluster.assert_copies(source, "data")


def test_an_edited_file_is_neither_removed_nor_passed_on(cluster, source):
    stage(cluster, source)
    name = next(iter(SHARDS))
    for node in cluster.nodes:
        (node / "data" / name).write_bytes(bytes(SHARDS[name]))
    stage(cluster, source, "--split")
    contents = Counter((node / "data" / name).read_bytes() for node in cluster.nodes)
    assert contents == {(source / name).read_bytes(): 1, bytes(SHARDS[name]): 3}


def test_a_holder_with_a_damaged_file_is_passed_over(cluster, source):
    stage(cluster, source, "--split")
    for path in list((cluster.nodes[1] / "data").glob("*/*")):
        path.unlink()
    run = stage(cluster, source, "--split", "--seed=5")
    assert run.source_bytes() == sum(SHARDS.values()) // 4
    assert_dealt(shares(cluster, source))


def test_verify_checks_each_share(cluster, source):
    stage(cluster, source, "--split")
    assert "extra" not in stage(cluster, source, "--split", "--verify").stderr
    assert "is extra" in stage(cluster, source, "--split", "--verify", "--seed=1", status=1).stderr
    name = min(shares(cluster, source)[2])
    (cluster.nodes[2] / "data" / name).unlink()
    run = stage(cluster, source, "--split", "--verify", "--min-nodes=3", status=1)
    assert f"n2: 'data/{name}' is missing" in run.stderr and "source: 1, on n2" in run.stderr


def test_a_dry_run_shows_the_deal(tmp_path, source):
    cluster = Cluster(tmp_path / "nodes", ranks=(2,) * 5)
    out = stage(cluster, source, "--split", "--copies=2", "--dry-run").stdout
    assert not any(os.listdir(node) for node in cluster.nodes)
    stage(cluster, source, "--split", "--copies=2")
    found = shares(cluster, source)
    shown = re.findall(r"-> data/(\S+) \(\d+ bytes\) on n\[(\d)[,-](\d)\]", out)
    assert [{path for path, *nodes in shown if str(node) in nodes} for node in range(5)] == found
    for node, share in enumerate(found):
        assert f"SHARE n{node} files={len(share)} bytes={sum(SHARDS[path] for path in share)}\n" in out


@pytest.mark.parametrize("bad", [0, 2])
def test_the_share_of_a_node_that_drops_out_goes_to_the_others(cluster, source, bad):
    run = stage(cluster, source, "--split", "--min-nodes=3",
                rules=[f"call=ftruncate,syncfs path={cluster.nodes[bad]} do=EIO"])
    assert not (cluster.nodes.pop(bad) / "data").exists()
    found = shares(cluster, source)
    assert_dealt(found)
    assert [len(share) for share in found] == [8] * 3 and run.source_bytes() <= 1.25 * sum(SHARDS.values())


@pytest.mark.parametrize("action", ["EIO", "hang"])
def test_a_node_that_cannot_read_is_sent_its_share(cluster, source, action):
    run = stage(cluster, source, "--split",
                rules=[f"call=pread path={source} rank={rank} do={action}" for rank in (2, 3)])
    assert "n1 is fed by the other nodes" in run.stderr
    assert_dealt(shares(cluster, source))


def test_a_share_from_one_node(cluster, source):
    shutil.copytree(source, cluster.nodes[1] / "data")
    cluster.run("--from=n1", "--split", "-rT", "data", "data")
    first, whole, *others = shares(cluster, source)
    assert whole == SHARDS.keys() and len(first.union(*others)) == 18 == sum(map(len, [first, *others]))


@pytest.mark.parametrize("options, message", [
    (["--split", "--exclude=*[0-9][1-9].tar"], "fewer files than nodes: 3 to deal among 4 nodes"),
    (["--split", "--copies=5"], "--copies asks for 5 groups of nodes, but the job has 4"),
    (["--seed=1"], "--seed needs --split"),
])
def test_mistakes_change_nothing(cluster, source, options, message):
    assert message in stage(cluster, source, *options, status=2).stderr
    assert_unpublished(cluster)


def test_more_than_fits_one_disk(source):
    out = on_testbed(r"""
        for node in n0 n1 n2 n3; do mount -o remount,size=9m $CLUSTER/$node/local; done
        stage() { launch 2 datastage -q "$@" -rT $SHARED/source $LOCAL/data >/dev/null 2>&1; echo $?; }
        set +e; stage; stage --split; stage --split --seed 1; stage --split --seed 1 --delete
        stage --split --seed 1 --verify""", "--source", source.parent)
    assert out.split() == ["4", "0", "4", "0", "0"]
