"""--unpack after earlier runs, and with the options that choose nodes."""

import shutil
import signal
import tarfile

import pytest
from archives import FILES, member, pack, start_unpacking, unpack, untarred
from cache_site import small_disks
from faults import STATE, assert_unpublished, flip_byte, rot
from harness import MIB, snapshot

SHARDS = {f"shard{number:02}": MIB // 2 for number in range(24)}


@pytest.fixture
def archive(tmp_path):
    return pack(tmp_path / "a.tar.gz", {**FILES, "second": member(tarfile.LNKTYPE, "other"),
                                        "link": member(tarfile.SYMTYPE, "dir")})


def assert_unpacked(nodes, *archives):
    expected = snapshot(untarred(*archives), attributes=False)
    for node in nodes:
        assert snapshot(node / "data", attributes=False) == expected, node.name


def make_cold(node):
    shutil.rmtree(node)
    node.mkdir()


def test_warm_nodes_spare_the_archive(cluster, archive):
    unpack(cluster, archive)
    again = unpack(cluster, archive)
    assert (again.source_bytes(), again.moved()) == (0, 0)

    make_cold(cluster.nodes[0])
    (cluster.nodes[1] / "data/other").write_bytes(b"edited")
    assert unpack(cluster, archive).source_bytes() == 0
    assert_unpacked(cluster.nodes, archive)
    assert unpack(cluster, archive, "-f").source_bytes() > 3 * MIB
    assert_unpacked(cluster.nodes, archive)


def test_what_no_node_has_comes_from_the_archive(cluster, archive):
    unpack(cluster, archive)
    for node in cluster.nodes:
        flip_byte(node / "data/large", 2 * MIB)
        (node / "data/dir/small").unlink()
    kept = (cluster.nodes[0] / "data/other").stat().st_ino
    assert "'data/large' differs in content" in unpack(cluster, archive, "--verify", status=1).stderr
    unpack(cluster, archive)
    assert_unpacked(cluster.nodes, archive)
    assert (cluster.nodes[0] / "data/other").stat().st_ino == kept


def test_copies_that_rot_are_not_forwarded(cluster, archive):
    unpack(cluster, archive)
    make_cold(cluster.nodes[2])
    unpack(cluster, archive, rules=[rot(node, name) for node in cluster.nodes[:2] for name in ("large",
                                                                                               "other")])
    assert_unpacked(cluster.nodes, archive)


def test_a_damaged_log_is_not_believed(solo, archive):
    unpack(solo, archive)
    log, = (solo.nodes[0] / STATE / "archives").iterdir()
    flip_byte(log, log.stat().st_size - 20)
    again = unpack(solo, archive)
    assert again.source_bytes() > 3 * MIB and again.moved() == 0
    assert_unpacked(solo.nodes, archive)


def test_a_newer_archive_replaces_what_differs(tmp_path, cluster):
    archive = pack(tmp_path / "a.tar", {**FILES, "changes": b"old", "dropped": b"x", "filtered": b"y"})
    unpack(cluster, archive)
    pack(archive, {**FILES, "changes": b"new", "filtered": b"y"})
    again = unpack(cluster, archive, "--exclude=filtered")
    assert again.moved() == 3 and "removed 'data/dropped'" in again.stderr
    assert_unpacked(cluster.nodes, archive)

    other = pack(tmp_path / "b.tar", {"added": 1})
    unpack(cluster, other)
    assert_unpacked(cluster.nodes, archive, other)
    unpack(cluster, other, "--delete")
    assert_unpacked(cluster.nodes, other)


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
@pytest.mark.parametrize("fault", ["do=EIO", f"do=signal value={signal.SIGKILL:d}"], ids=["error", "kill"])
def test_a_run_that_is_cut_short_keeps_its_work(tmp_path, solo, name, fault):
    archive = pack(tmp_path / name, SHARDS)
    first = unpack(solo, archive, "--memory=16M", status=None, rules=[f"call=pwrite path=shard18 {fault}"])
    assert first.status != 0
    assert_unpublished(solo)
    again = unpack(solo, archive)
    assert_unpacked(solo.nodes, archive)
    assert again.moved() <= 6 * MIB and "resuming" in again.stderr
    assert again.source_bytes() < (7 if name == "a.tar" else 13) * MIB


def test_a_node_with_a_failing_disk_drops_out(tmp_path, cluster):
    archive = pack(tmp_path / "a.tar", SHARDS)
    result = unpack(cluster, archive, "--min-nodes=2", "--memory=8M",
                    rules=[f"call=pwrite path={cluster.nodes[0]} after=12 do=EIO"])
    assert "good=2 bad=1" in result.stdout and not (cluster.nodes[0] / "data").exists()
    assert_unpacked(cluster.nodes[1:], archive)


def test_an_archive_that_changes_is_not_published(solo, archive):
    running = start_unpacking(solo, archive, rules=[f"call=pread path={archive} after=2 times=1 do=wait"])
    running.wait_for("wait")
    flip_byte(archive, MIB)
    assert "changed while it was being read" in running.go_on().finish(3).error()
    assert_unpublished(solo)


def test_from_one_node(cluster, archive):
    shutil.copy(archive, cluster.nodes[1] / "local.tgz")
    cluster.run("--unpack", "--from=n1", "local.tgz", "data")
    assert_unpacked(cluster.nodes, archive)


def test_split_deals_the_members(tmp_path, cluster):
    archive = pack(tmp_path / "a.tar.gz", {f"dir/{number}": 100_000 for number in range(9)})
    expected = snapshot(untarred(archive) / "dir", attributes=False)
    for seed in (1, 2):
        result = unpack(cluster, archive, "--split", f"--seed={seed}")
        shares = [snapshot(node / "data/dir", attributes=False) for node in cluster.nodes]
        assert [len(share) for share in shares] == [4, 4, 4]
        assert shares[0] | shares[1] | shares[2] == expected
    assert result.source_bytes() == 0


def test_a_dry_run_lists_the_members(cluster, archive):
    assert f"{archive}/dir/small -> data/dir/small (100 bytes)" in unpack(cluster, archive,
                                                                          "--dry-run").stdout
    assert all(list(node.iterdir()) == [] for node in cluster.nodes)


def test_an_archive_evicts_and_replaces_a_copy_that_fills_the_disk(tmp_path, solo):
    files = {f"part{number}": 2 * MIB for number in range(3)}
    archive = pack(tmp_path / "a.tar", files)
    with small_disks(solo.nodes, 10 * MIB):
        solo.run("--unpack", archive, "older")
        unpack(solo, archive, status=4)
        huge = pack(tmp_path / "huge.tar.gz", dict.fromkeys("abcdef", bytes(2 * MIB)))
        assert "evicted" not in unpack(solo, huge, "--evict", status=4).stderr
        assert "evicted 'older'" in unpack(solo, archive, "--evict").stderr
        assert_unpacked(solo.nodes, archive)

        pack(archive, files, seed=2)
        unpack(solo, archive, status=4)
        unpack(solo, archive, "--delete")
        assert_unpacked(solo.nodes, archive)

        solo.run("--remove", "data")
        assert list(solo.nodes[0].iterdir()) == []
