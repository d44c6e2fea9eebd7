"""What has been written survives any failure, and is not moved again."""

import re

import pytest
from faults import STATE, assert_staged, assert_unpublished, stage
from harness import MIB, Cluster, make_tree

SMALL_BUFFERS = ["-b", "256K", "--memory", "8M", "-n", "1"]
SIZE = 40 * MIB


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", {"large": SIZE // 2, **{f"dir/{n}": MIB // 4 for n in range(80)}})


@pytest.mark.parametrize("rule, status", [
    ("call=pread path={source}/ rank=0 after=64 times=1 do=signal-job value=15", 5),
    ("call=pread path={source}/ rank=0 after=64 times=1 do=signal value=2", 5),
    ("call=pread path={source}/ after=64 do=EIO", 3),
    ("call=pwrite path=/tree/ rank=1 after=128 do=ENOSPC", 4),
    ("call=pwrite path=/tree/ rank=1 after=128 do=signal-job value=9", None),
], ids=["SIGTERM", "SIGINT", "read error", "full disk", "SIGKILL"])
def test_failure_at_four_fifths(tmp_path, source, rule, status):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    pace = f"call=pread path={source}/ do=delay value=10"  # The storage is the bottleneck.
    stage(cluster, source, *SMALL_BUFFERS, rules=[rule.format(source=source), pace],
          status=status).assert_all_ended()
    assert_unpublished(cluster)
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 2, 2))
    resumed = stage(cluster, source)
    percent = int(re.search(r"resuming: .* of 40.0 MiB \((\d+)%\) is already there", resumed.stderr)[1])
    assert resumed.source_bytes() <= 0.3 * SIZE and percent == 100 * (SIZE - resumed.source_bytes()) // SIZE
    assert_staged(cluster, source)


def kill_when_all_is_written(solo, source):
    stage(solo, source, rules=["call=ftruncate path=tree/large do=signal value=9"], status=-9)


@pytest.mark.parametrize("rule, status", [
    ("call=getdents64 path={source}/dir do=EIO", 3),
    ("call=renameat path=partial/tree after=40 do=signal value=9", -9),
    ("call=renameat path=partial/tree after=40 do=EIO", 4),
    ("call=unlinkat path=salvage after=1 do=signal value=9", -9),
], ids=["in the walk", "killed while taking over", "error while taking over", "killed while sweeping"])
def test_work_survives_a_second_failure(solo, source, rule, status):
    kill_when_all_is_written(solo, source)
    stage(solo, source, rules=[rule.format(source=source)], status=status)
    assert stage(solo, source).source_bytes() == 0
    assert_staged(solo, source)


def test_room_of_unfinished_work_is_available_to_a_run_that_resumes_or_replaces_it(solo, source, tmp_path):
    nearly_full = [f"call=fstatfs do=free-bytes value={MIB}"]
    kill_when_all_is_written(solo, source)
    larger = make_tree(tmp_path / "larger", {"large": SIZE + 2 * MIB})
    stage(solo, larger, rules=nearly_full, status=4)
    assert stage(solo, source, "--dry-run", rules=nearly_full).moved() == 0
    other = make_tree(tmp_path / "other", {"other": SIZE})
    stage(solo, other, rules=nearly_full)
    assert_staged(solo, other)


def test_unfinished_work_of_another_version_is_not_used(solo, source):
    kill_when_all_is_written(solo, source)
    make_tree(source, {"large": SIZE // 2}, seed=2)
    assert stage(solo, source).files_read() == {"large"}
    assert_staged(solo, source)


def test_further_name_of_a_published_file_is_not_written_to(solo, tmp_path):
    source = make_tree(tmp_path / "source", {"a": 2 * MIB})
    stage(solo, source)
    (source / "b").hardlink_to(source / "a")
    stage(solo, source, rules=["call=renameat path=/data/b do=signal value=9"], status=-9)
    assert (solo.nodes[0] / STATE / "partial/tree/b").samefile(solo.nodes[0] / "data/a")
    (source / "a").unlink()
    (source / "b").chmod(0o600)
    stage(solo, source)
    assert (solo.nodes[0] / "data/a").stat().st_mode & 0o777 == 0o644
