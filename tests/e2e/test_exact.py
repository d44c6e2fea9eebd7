"""Exit 0 means this very version of each entry, whatever the history and whatever one node believes."""

import mmap
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from faults import Run, assert_staged, assert_unpublished, assert_untouched, flip_byte, stage
from harness import DATASTAGE, KIB, MIB, Cluster, make_tree, run, snapshot

FILES = {"weights": 2 * MIB, "dir/config": 100}


def reproducible(root, seed):
    """A tree in which every mtime is 1."""
    make_tree(root, FILES, seed)
    for path in [root, *root.rglob("*")]:
        os.utime(path, (1, 1))
    return root


@pytest.fixture
def source(tmp_path):
    return reproducible(tmp_path / "v1", seed=1)


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(1, 1, 1))


def test_another_source_with_equal_sizes_and_times_is_not_forwarded(cluster, source, tmp_path):
    stage(Cluster(cluster.root, ranks=(1, 1)), source)
    other = reproducible(tmp_path / "v2", seed=2)
    assert stage(cluster, other).source_bytes() == 2 * MIB + 100
    assert_staged(cluster, other)


def test_directory_that_is_renamed_into_the_place_of_the_source(solo, source, tmp_path):
    """Its files keep their ctimes, which a coarse clock makes equal too."""
    other = reproducible(tmp_path / "v2", seed=2)
    coarse = [f"call=fstat,fstatat path={tmp_path}/v do=whole-seconds"]
    stage(solo, source, rules=coarse)
    shutil.rmtree(source)
    other.rename(source)
    stage(solo, source, rules=coarse)
    assert snapshot(solo.nodes[0] / "data", attributes=False) == snapshot(source, attributes=False)


def test_files_that_were_written_within_one_tick(tmp_path):
    make_tree(tmp_path, {"f": b"f", "g": b"g"})
    shutil.copystat(tmp_path / "f", tmp_path / "g")
    run(DATASTAGE, "f", "g", cwd=tmp_path)
    assert (tmp_path / "g").read_bytes() == b"f"


def test_source_with_whole_seconds_that_is_rewritten_at_once(solo, tmp_path):
    coarse = [f"call=fstat,fstatat path={tmp_path}/source do=whole-seconds"]
    for seed in range(3):
        source = make_tree(tmp_path / "source", {"file": 10}, seed)
        stage(solo, source, rules=coarse)
        assert (solo.nodes[0] / "data/file").read_bytes() == (source / "file").read_bytes()


@pytest.mark.parametrize("place", [None, "/dev/shm"])
def test_producer_that_writes_through_mmap(solo, place):
    with tempfile.TemporaryDirectory(dir=place) as folder:
        source = make_tree(Path(folder), {"file": 8 * KIB})
        with (source / "file").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[0] ^= 1
            stage(solo, source)
            memory[1] ^= 1
        stage(solo, source)
        assert_staged(solo, source)


def test_source_that_is_mounted_anew_is_not_read_again(solo, source):
    stage(solo, source)
    assert stage(solo, source, rules=[f"call=fstat,fstatat path={source} do=renumber"]).source_bytes() == 0


def test_equal_files_of_the_users_are_read_once_and_not_rewritten(cluster, source):
    for node in cluster.nodes:
        run("cp", "-r", source, node / "data")
    flip_byte(cluster.nodes[1] / "data/weights", MIB)
    inodes = [(node / "data/weights").stat().st_ino for node in cluster.nodes]
    first = stage(cluster, source)
    assert first.source_bytes() == 2 * MIB + 100 and first.moved() == 256 * KIB
    assert [(node / "data/weights").stat().st_ino == inode
            for node, inode in zip(cluster.nodes, inodes)] == [True, False, True]
    assert stage(cluster, source).source_bytes() == 0
    assert_staged(cluster, source)


def test_link_that_names_the_source_is_retargeted(solo, source, tmp_path):
    current = tmp_path / "current"
    for version in (source, reproducible(tmp_path / "v2", seed=2)):
        current.unlink(missing_ok=True)
        current.symlink_to(version)
        stage(solo, version, operands=["-r", current, "data"])
        solo.assert_copies(version, "data")


def test_copy_is_known_whether_or_not_it_has_company(solo, source, tmp_path):
    other = make_tree(tmp_path / "other", {"file": 1})
    for operands in ([source], [source, other], [source]):
        read = stage(solo, source, operands=["-rt", "place", *operands]).source_bytes()
        assert (read == 0) == (solo.nodes[0] / "place/other").exists()
    solo.assert_copies(source, "place/v1")


@pytest.mark.parametrize("options", [["-f"], ["--verify"]])
def test_directory_that_is_empty_on_one_node_alone(cluster, source, options):
    """The node that lists it is named. For the others, it does not matter."""
    stage(cluster, source)
    runs = [stage(cluster, source, *options, status=None,
                  rules=[f"call=getdents64 path={source}/dir rank={rank} do=empty"]) for rank in range(3)]
    assert sorted(result.status for result in runs) == [0, 0, 3]
    rank = [result.status for result in runs].index(3)
    assert f"n{rank}: '{source}/dir' is empty, but it is not on" in runs[rank].error()
    cluster.assert_copies(source, "data")


@pytest.mark.parametrize("words, message", [
    ("{0}/v$RANK data", "another SOURCE"),
    ("--exclude x$RANK {0}/v1 data", "another --exclude or --files-from"),
    ("$([ $RANK = 1 ] && echo --verify) {0}/v1 data", "other options"),
    ("--files-from list {0}/v1 data", "the list 'list' differs from the one on n0"),
    ("own data", "'own' is not the same here as on n0"),
])
def test_ranks_that_mean_different_things(cluster, source, tmp_path, words, message):
    for number, node in enumerate(cluster.nodes):
        reproducible(tmp_path / f"v{number}", number)
        reproducible(node / "own", number)
        (node / "list").write_text("weights" if number else "dir")
    script = f"RANK=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}; exec {DATASTAGE} -r {words.format(tmp_path)}"
    assert message in run(*cluster.launcher(), "sh", "-c", script, status=2).stderr
    assert not any((node / "data").exists() for node in cluster.nodes)


def test_holes_that_contradict_the_block_count(solo, tmp_path):
    source = make_tree(tmp_path / "source", {"file": MIB})
    os.truncate(source / "file", 4 * MIB)
    assert stage(solo, source, rules=[f"call=lseek path={source} do=ENXIO"]).events("ENXIO")
    assert_staged(solo, source)
    assert (solo.nodes[0] / "data/file").stat().st_blocks * 512 < 2 * MIB


def test_verify_does_not_ask_where_the_holes_are(solo, tmp_path):
    source = make_tree(tmp_path / "source", {"file": MIB})
    os.truncate(source / "file", 4 * MIB)
    blind = [f"call=lseek path={source} do=ENXIO", f"call=fstat,fstatat path={source}/file do=blocks value=0"]
    stage(solo, source, rules=blind)
    assert "differs in content" in stage(solo, source, "--verify", rules=blind, status=1).stderr
    stage(solo, source)
    assert_staged(solo, source)


@pytest.mark.parametrize("size", [1, 100, 2 * MIB + 1, 2 * MIB + 100])
def test_file_with_more_bytes_than_its_size_says(solo, tmp_path, size):
    source = make_tree(tmp_path / "source", {"file": size})
    result = stage(solo, source, rules=[f"call=fstat,fstatat path={source}/file do=smaller"], status=3)
    assert f"'{source}/file' holds more bytes than its size says" in result.error()
    assert_unpublished(solo)


def test_proc_is_not_cut(solo):
    assert "holds more bytes" in stage(solo, "/proc", operands=["/proc/version", "data"], status=3).error()
    assert_untouched(solo)


def test_file_that_moves_during_the_walk(solo, tmp_path):
    source = make_tree(tmp_path / "source", {"a": None, "b/deep/file": 10})
    stage(solo, source)
    update = Run(solo, source, "--delete", rules=[f"call=getdents64 path={source}/b/deep times=1 do=wait"])
    update.wait_for("wait")
    (source / "b/deep/file").rename(source / "a/file")
    update.go_on().finish()
    assert_staged(solo, source)


@pytest.mark.parametrize("node_count", [1, 2])
def test_copy_that_was_swapped_for_an_older_tree(tmp_path, source, node_count):
    cluster = Cluster(tmp_path / "nodes", ranks=(1,) * node_count)
    older = reproducible(tmp_path / "older", seed=2)
    stage(cluster, source)
    shutil.rmtree(cluster.nodes[0] / "data")
    older.rename(cluster.nodes[0] / "data")
    stage(cluster, source)
    assert_staged(cluster, source)
