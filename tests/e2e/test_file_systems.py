"""File systems that are odd, full or failing, and sources that change."""

import os
import re

import pytest
from faults import STATE, assert_staged, assert_unpublished, assert_untouched, stage
from harness import KIB, MIB, Cluster, make_tree, snapshot


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", {
        "large": 3 * MIB + 5, "dir/medium": 600 * KIB, "dir/small": 4097, "empty": b"", "hollow": None})


@pytest.mark.parametrize("rule", [
    "call=openat direct=1 do=EINVAL",
    "call=pread direct=1 do=EINVAL",
    "call=pwrite direct=1 do=EINVAL",
    "call=pread,pwrite direct=1 do=align value=65536",
    "call=pread,pwrite do=short",
    "call=pread,pwrite after=1 times=5 do=EINTR",
    "call=openat path={root} after=3 times=5 do=EINTR",
    "call=fallocate do=EOPNOTSUPP",
])
def test_odd_file_system_gives_the_same_bytes(solo, source, tmp_path, rule):
    with (source / "large").open() as large:  # A source that is cached whole is not read directly.
        os.fsync(large.fileno())
        os.posix_fadvise(large.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    rules = [rule.format(root=tmp_path)]
    runs = [stage(solo, source, *options, rules=rules) for options in ([], ["--verify"])]
    assert any(run.events(re.search(r"do=(\S+)", rule)[1]) for run in runs)
    assert_staged(solo, source)


@pytest.mark.parametrize("rule, cause", [
    ("call=fstatfs do=free-bytes value=1000000", "not enough space"),
    ("call=fstatfs do=free-inodes value=3", "not enough inodes"),
])
def test_lack_of_room_is_found_before_data_moves(cluster, source, rule, cause):
    run = stage(cluster, source, rules=[f"{rule} path={node}/" for node in cluster.nodes[1:]], status=4)
    assert re.search(f"on n1 .*phase survey.*'data': {cause}.*\n  likewise on n2$", run.error())
    assert run.source_bytes() == 0
    assert_untouched(cluster)


def test_room_counts_what_is_there_already(solo, source):
    stage(solo, source)
    make_tree(source, {"new": 100 * KIB})
    stage(solo, source, rules=["call=fstatfs do=free-bytes value=50000"], status=4)
    stage(solo, source, rules=["call=fstatfs do=free-bytes value=200000"])
    assert_staged(solo, source)


@pytest.mark.parametrize("membership, limit_file", [
    ("0::/job/step", "/sys/fs/cgroup/job/memory.max"),
    ("4:memory:/job/step", "/sys/fs/cgroup/memory/job/memory.limit_in_bytes"),
])
def test_tmpfs_is_held_against_the_memory_limit(solo, source, tmp_path, membership, limit_file):
    rules = [f"call=openat path=/proc/self/cgroup do=redirect value={tmp_path}/cgroup",
             f"call=openat path={limit_file} do=redirect value={tmp_path}/limit", "call=fstatfs do=tmpfs"]
    (tmp_path / "cgroup").write_text(membership + "\n")
    (tmp_path / "limit").write_text(f"{2 * MIB}\n")
    run = stage(solo, source, rules=rules, status=4)
    assert "memory limit" in run.error() and run.source_bytes() == 0
    assert_untouched(solo)
    (tmp_path / "limit").write_text(f"{64 * MIB}\n")
    stage(solo, source, rules=rules)
    assert_staged(solo, source)


def test_disk_that_fills_on_one_node_publishes_nothing_anywhere(cluster, source):
    run = stage(cluster, source, rules=[f"call=pwrite path=/n2/{STATE}/partial/tree/large do=ENOSPC"],
                status=4)
    assert re.search(r"n2 \(rank [45], phase move\): cannot write 'data/large': No space", run.error())
    assert_unpublished(cluster)


@pytest.mark.parametrize("rule, message", [
    ("call=openat path=partial/tree/dir/small do=ENOSPC", "cannot create 'data/dir/small': No space left"),
    ("call=pwrite path=partial/tree/large do=EDQUOT", "cannot write 'data/large': Disk quota exceeded"),
    ("call=fsync path=partial/tree/large do=EIO", "cannot sync 'data/large': Input/output error"),
    ("call=pwrite path=partial/pending do=ENOSPC", "pending/lane.0': No space left"),
])
def test_previous_version_survives_a_failed_run(solo, source, rule, message):
    stage(solo, source)
    before = snapshot(solo.nodes[0] / "data")
    make_tree(source, {"large": 2 * MIB, "dir/small": 10, "new": 1}, seed=2)
    (source / "empty").unlink()
    assert message in stage(solo, source, rules=[rule], status=4).error()
    assert snapshot(solo.nodes[0] / "data") == before


def test_failed_sync_of_many_files_publishes_nothing_anywhere(cluster, tmp_path):
    source = make_tree(tmp_path / "source", {f"f{number}": 10 for number in range(100)})
    run = stage(cluster, source, rules=["call=syncfs rank=2 do=EIO"], status=4)
    assert re.search(r"on n1 \(rank 2, phase \w+\): cannot sync", run.error())
    assert_unpublished(cluster)


def test_small_files_are_flushed_while_others_still_move(solo, tmp_path):
    source = make_tree(tmp_path / "source", {f"f{number}": 10 for number in range(100)})
    rules = ["call=pwrite path=tree/f50 do=delay value=400", "call=pwrite,syncfs do=log"]
    calls = [event.call for event in stage(solo, source, "-n", "1", rules=rules).events("log")]
    assert "pwrite" in calls[calls.index("syncfs"):][:2] and calls.count("syncfs") > 1
    solo.assert_copies(source, "data")


@pytest.mark.parametrize("files", [3, 100])
def test_no_file_is_renamed_before_it_is_synced(solo, tmp_path, files):
    """What a power loss would find: each write is followed by a sync that covers it, then the rename."""
    source = make_tree(tmp_path / "source", {"large": 2 * MIB, **{f"f{n}": 10 for n in range(files)}})
    events = stage(solo, source, rules=["call=pwrite,fsync,syncfs,renameat,renameat2 do=log"]).events("log")
    renamed = next(at for at, event in enumerate(events) if event.path == str(solo.nodes[0] / "data"))
    unsynced, written = set(), set()
    for event in events[:renamed]:
        if event.call == "pwrite" and "/partial/tree/" in event.path:
            unsynced.add(event.path)
            written.add(event.path)
        unsynced -= {"fsync": {event.path}, "syncfs": written}.get(event.call, set())
    assert len(written) == files + 1 and not unsynced
    assert not [event for event in events[renamed:]
                if event.call == "pwrite" and "/record/" not in event.path]


def test_destination_with_whole_seconds(solo, source):
    coarse = ["call=futimens,utimensat do=whole-seconds"]
    os.utime(source / "large", ns=(0, 1_700_000_000_250_000_000))
    stage(solo, source, rules=coarse)
    assert (solo.nodes[0] / "data/large").stat().st_mtime_ns == 1_700_000_000_000_000_000
    second = stage(solo, source, "-v", rules=coarse)
    assert second.source_bytes() == 0 and "STAGE" not in second.stdout

    make_tree(source, {"large": 3 * MIB + 5}, seed=2)
    os.utime(source / "large", ns=(0, 1_700_000_000_750_000_000))
    stage(solo, source, rules=coarse)
    assert snapshot(solo.nodes[0] / "data", attributes=False) == snapshot(source, attributes=False)


def test_one_reader_sees_another_version(tmp_path):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    source = make_tree(tmp_path / "source", {"large": 24 * MIB})
    run = stage(cluster, source, "-b", "1M", rules=[f"call=fstat path={source}/large rank=1 do=newer"],
                status=3)
    assert f"on n1 (rank 1, phase move): '{source}/large' changed while it was being read" in run.error()
    assert_unpublished(cluster)


@pytest.mark.parametrize("name", ["large", "dir/small"])
@pytest.mark.parametrize("rule, cause", [
    ("call=fstat do=larger", "changed while"),
    ("call=pread times=1 do=truncate value=100", "changed while"),
    ("call=openat do=ENOENT", "No such file"),
    ("call=pread do=ESTALE", "Stale file handle"),
])
def test_source_that_changes_or_fails(solo, source, name, rule, cause):
    message = stage(solo, source, rules=[f"{rule} path={source}/{name}"], status=3).error()
    assert f"'{source}/{name}'" in message and cause in message
    assert_unpublished(solo)


def test_destination_below_a_file(solo, source):
    (solo.nodes[0] / "foo").write_text("mine")
    run = stage(solo, source, operands=[source / "large", "foo/bar"], status=4)
    assert "'foo/bar'" in run.stderr and run.source_bytes() == 0
    assert os.listdir(solo.nodes[0]) == ["foo"] and (solo.nodes[0] / "foo").read_text() == "mine"


def test_nothing_is_written_through_planted_links(solo, source, tmp_path):
    victim = make_tree(tmp_path / "victim", {"file": b"precious", "small": b"too"})
    before = snapshot(victim)
    copy = make_tree(solo.nodes[0] / "data", {"": None})
    for _ in range(2):  # Into a tree that no run has staged, then into one with a record.
        for name, target in {"large": "file", "empty": "absent", "dir": ".", "hollow": "."}.items():
            if (copy / name).exists():
                (copy / name).rename(tmp_path / name)
            (copy / name).symlink_to(victim / target)
        stage(solo, source)
        assert_staged(solo, source)
        assert snapshot(victim) == before


def test_planted_state_directory_is_refused(solo, source, tmp_path):
    victim = make_tree(tmp_path / "victim", {"partial/file": b"precious"})
    before = snapshot(victim)
    (solo.nodes[0] / STATE).symlink_to(victim)
    assert STATE in stage(solo, source, status=4).error()
    assert snapshot(victim) == before


def test_shared_destination_is_refused(cluster, source, tmp_path):
    shared = make_tree(tmp_path / "shared", {"": None})
    for node in cluster.nodes[1:]:
        (node / "scratch").symlink_to(shared)
    run = stage(cluster, source, operands=["-rT", source, "scratch/data"], status=2)
    assert re.search(r"on n1 .* is shared with n2|on n2 .* is shared with n1", run.error())
    assert run.source_bytes() == 0 and os.listdir(shared) == os.listdir(cluster.nodes[0]) == []


def test_no_failed_lookup_changes_what_the_command_means(solo, source):
    operands = ["-r", source, "data"]
    stage(solo, source, operands=operands)
    for skip in range(40):
        rule = f"call=fstatat path={solo.root} after={skip} times=1 do=EIO"
        assert stage(solo, source, operands=operands, rules=[rule], status=4).events("EIO")
        solo.assert_copies(source, "data")
