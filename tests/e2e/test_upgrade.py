"""State that version 1 of the record left. tests/fixtures/README.md says how it was made."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest
from faults import STATE, flip_byte, stage
from harness import TESTS, Cluster, make_tree, snapshot

SOURCE = Path("/tmp/datastage-version-1/source")  # The record holds a digest of this path.
FILES = {"large": bytes(range(251)) * 12_000, "dir/small": b"small", "dir/old": b"old", "edited": b"edited",
         "users": b"was there already", "striped": b"0123456789" * 110_000}


def make_source():
    shutil.rmtree(SOURCE, ignore_errors=True)
    make_tree(SOURCE, FILES)
    (SOURCE / "link").symlink_to("large")
    for path in [SOURCE, *SOURCE.rglob("*")]:
        os.utime(path, ns=(0, 1_700_000_000_123_456_789), follow_symlinks=False)


@pytest.fixture
def source():
    SOURCE.parent.mkdir(exist_ok=True)
    lock = os.open(SOURCE.parent, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # Several builds may be under test at once.
    make_source()
    yield SOURCE
    shutil.rmtree(SOURCE)
    os.close(lock)


def as_version_1_left_it(cluster):
    fixture = TESTS / "fixtures/state-v1"
    state = {path.relative_to(fixture).with_suffix(""): bytes.fromhex(path.read_text())
             for path in fixture.rglob("*.hex")}
    for node in cluster.nodes:
        shutil.copytree(SOURCE, node / "data", symlinks=True)
        make_tree(node / STATE, state)
    return cluster


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_copy_is_neither_staged_again_nor_nested(source, tmp_path, ranks):
    cluster = as_version_1_left_it(Cluster(tmp_path / "nodes", ranks=(ranks, ranks)))
    inode = (cluster.nodes[1] / "data/large").stat().st_ino
    first = stage(cluster, source, operands=["-r", source, "data"])
    assert first.moved() == 0 and "warning" not in first.stderr
    assert (cluster.nodes[1] / "data/large").stat().st_ino == inode
    cluster.assert_copies(source, "data")
    assert stage(cluster, source, operands=["-r", source, "data"]).source_bytes() == 0


@pytest.mark.parametrize("runs_between", [[], ["--keep"], ["--dry-run"]])
def test_leftovers_are_still_known(source, tmp_path, runs_between):
    cluster = as_version_1_left_it(Cluster(tmp_path / "nodes", ranks=(1, 1)))
    for name in ("dir/old", "striped", "link", "edited", "users"):
        (source / name).unlink()
    for node in cluster.nodes:
        flip_byte(node / "data/edited")
    for option in runs_between:
        stage(cluster, source, option)
    stage(cluster, source)
    for node in cluster.nodes:
        assert set(snapshot(node / "data")) - set(snapshot(source)) == {"edited", "users"}


def test_stale_copy_that_version_1_took_for_current_is_mended(source, tmp_path):
    cluster = as_version_1_left_it(Cluster(tmp_path / "nodes", ranks=(1, 1)))
    flip_byte(source / "large", 1000)
    stage(cluster, source)
    cluster.assert_copies(source, "data")
