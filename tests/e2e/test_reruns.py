"""The second run: what it skips, replaces, resumes and forwards, and what --verify finds."""

import os
import re
import shutil
import stat

import pytest
from faults import STATE, Solo, assert_staged, flip_byte, rot, stage
from harness import KIB, MIB, Cluster, make_tree, snapshot

KILL_JOB = "do=signal-job value=9"


@pytest.fixture
def source(tmp_path):
    root = make_tree(tmp_path / "source", {
        "large": 6 * MIB + 5, "dir/medium": 600 * KIB, "dir/small": 100, "dir/deep/file": 1, "empty": b""})
    (root / "link").symlink_to("large")
    os.link(root / "dir/small", root / "second")
    with (root / "sparse").open("wb") as file:
        file.truncate(4 * MIB)
        os.pwrite(file.fileno(), b"x", 2 * MIB)
    return root


@pytest.fixture
def copy(solo, source):
    stage(solo, source)
    return solo.nodes[0] / "data"


def make_cold(node):
    shutil.rmtree(node)
    node.mkdir()


def test_unchanged_run_reads_and_writes_nothing(solo, source, copy):
    run = stage(solo, source,
                rules=[f"call=pread,pwrite path={copy} do=log", "call=pwrite path=/tree/ do=log"])
    assert run.source_bytes() == 0 and not run.events("log")
    assert_staged(solo, source)


def test_force_copies_what_is_up_to_date(solo, source, copy):
    assert stage(solo, source, "-f").moved() > 6 * MIB
    assert_staged(solo, source)


@pytest.mark.parametrize("rules", [[], ["call=renameat2 do=EINVAL"]], ids=["exchange", "no-exchange"])
def test_changed_files_links_and_types_are_replaced(solo, source, copy, rules):
    make_tree(source, {"dir/medium": 600 * KIB}, seed=2)
    (source / "link").unlink()
    (source / "link").symlink_to("dir")
    shutil.rmtree(source / "dir/deep")
    (source / "empty").unlink()
    make_tree(source, {"dir/deep": 5, "empty/inner": 6})
    (source / "large").chmod(0o400)
    assert stage(solo, source, "--delete", rules=rules).moved() == 600 * KIB + 5 + 6
    assert_staged(solo, source)


def test_directory_survives_a_failure_to_replace_it(solo, source, copy):
    before = snapshot(copy / "dir/deep")
    shutil.rmtree(source / "dir/deep")
    make_tree(source, {"dir/deep": 5})
    stage(solo, source, "--delete", rules=[f"call=renameat,renameat2 path={copy} do=EIO"], status=4)
    assert snapshot(copy / "dir/deep") == before


@pytest.mark.parametrize("name", ["dir/deep", "results"])
def test_directory_with_the_users_files_is_never_replaced(solo, source, copy, name):
    make_tree(copy, {f"{name}/run/checkpoint": b"precious"})
    shutil.rmtree(source / "dir/deep")
    make_tree(source, {name: 5})
    assert f"it holds 'data/{name}/run/checkpoint'" in stage(solo, source, "--delete", status=2).error()
    assert (copy / name / "run/checkpoint").read_bytes() == b"precious"


def test_what_the_source_drops_is_removed_but_the_users_files_stay(solo, source, copy):
    make_tree(copy, {"mine": b"1", "dir/deep/mine": b"2", "dir/medium": b"edited"})
    shutil.rmtree(source / "dir")
    (source / "link").unlink()
    assert "removed 'data/link', which the source has dropped" in stage(solo, source, "--delete").stderr
    extras = set(snapshot(copy)) - set(snapshot(source))
    assert extras == {"mine", "dir", "dir/deep", "dir/deep/mine", "dir/medium"}


def test_dry_run_names_what_a_run_then_removes_though_the_first_node_is_cold(cluster, source):
    stage(cluster, source)
    shutil.rmtree(cluster.nodes[0] / "data")
    make_tree(cluster.nodes[1] / "data", {"dir/medium": b"edited"})
    for name in ("link", "dir/medium"):
        (source / name).unlink()
    before = list(map(snapshot, cluster.nodes))
    foretold = re.findall(r"would remove '(.*)',", stage(cluster, source, "--dry-run").stderr)
    assert list(map(snapshot, cluster.nodes)) == before
    assert foretold == re.findall(r"removed '(.*)',", stage(cluster, source).stderr) == ["data/link"]


def test_hard_links_follow_the_source(solo, source, copy):
    (source / "second").unlink()
    shutil.copy2(source / "dir/small", source / "second")
    os.link(source / "large", source / "third")
    assert stage(solo, source).moved() == 0
    assert not (copy / "second").samefile(copy / "dir/small") and (copy / "third").samefile(copy / "large")
    assert_staged(solo, source)


@pytest.mark.parametrize("name, offset", [("large", 5 * MIB), ("second", 0), ("sparse", 0)])
def test_touched_copy_is_checked_and_replaced(solo, source, copy, name, offset):
    flip_byte(copy / name, offset)
    os.chmod(copy / "dir/medium", stat.S_IMODE((copy / "dir/medium").stat().st_mode))
    assert len(stage(solo, source).files_read()) == 1
    assert_staged(solo, source)


def test_new_destination_is_not_nested_the_second_time(cluster, source):
    operands = ["-r", source, "data"]
    stage(cluster, source, operands=operands)
    make_cold(cluster.nodes[0])
    assert stage(cluster, source, operands=operands).source_bytes() == 0
    cluster.assert_copies(source, "data")


def test_nodes_that_disagree_about_the_destination(cluster, source):
    (cluster.nodes[1] / "data").mkdir()
    message = stage(cluster, source, operands=["-r", source, "data"], status=2).error()
    assert "on n1 but not on n[0,2]" in message and "-T" in message and "-t" in message


def test_warm_nodes_feed_cold_ones_whatever_the_layout(tmp_path, source):
    stage(Cluster(tmp_path / "nodes", ranks=(3, 3)), source)
    for ranks in [(2, 3, 2), (1, 1, 1, 1)]:
        cluster = Cluster(tmp_path / "nodes", ranks)
        run = stage(cluster, source)
        assert run.source_bytes() == 0 and run.moved() > 6 * MIB
        assert_staged(cluster, source)
        make_cold(cluster.nodes[0])


@pytest.mark.parametrize("damage", ["rotten", "touched"])
def test_bad_copy_is_replaced_and_not_forwarded(tmp_path, source, damage):
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 2))
    stage(Solo(cluster.root), source)
    node = cluster.nodes[0]
    inode = (node / "data/large").stat().st_ino
    rules = [rot(node, "large"), rot(node, "dir/small")] if damage == "rotten" else []
    if damage == "touched":
        flip_byte(node / "data/large", 5 * MIB)
        flip_byte(node / "data/dir/small")
    assert stage(cluster, source, rules=rules).files_read() - {"second", "dir/small"} == {"large"}
    assert (node / "data/large").stat().st_ino != inode
    assert_staged(cluster, source)


def test_warm_nodes_that_disagree_ask_the_source(tmp_path, source):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    stage(cluster, source)
    stage(Solo(cluster.root), source, "-f", rules=[f"call=pread path={source}/large times=1 do=flip"])
    assert stage(cluster, source).files_read() == {"large"}
    assert_staged(cluster, source)


def test_killed_job_resumes_inside_a_large_file_with_other_ranks(tmp_path):
    source = make_tree(tmp_path / "source", {"large": 48 * MIB})
    small_buffers = ["-b", "1M", "--memory", "16M", "-n", "1"]
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    killed = stage(cluster, source, *small_buffers, status=None, env={"SLURM_JOB_ID": "1"},
                   rules=[f"call=pwrite path=journal rank=0 after=8 {KILL_JOB}"])
    killed.assert_all_ended()
    assert killed.status != 0 and not any((node / "data").exists() for node in cluster.nodes)
    written = (cluster.nodes[0] / STATE / "partial/journal.0").stat().st_size // 32 * 256 * KIB
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 2))
    resumed = stage(cluster, source, env={"SLURM_JOB_ID": "2"})
    assert 0 < resumed.source_bytes() <= 48 * MIB - written < 48 * MIB
    assert_staged(cluster, source)


def test_resumed_blocks_are_checked_and_only_the_rest_is_read(solo, source):
    stage(solo, source, rules=[f"call=fsync path=tree/large {KILL_JOB}"], status=-9)
    left = solo.nodes[0] / STATE / "partial/tree"
    flip_byte(left / "large", MIB)
    os.truncate(left / "dir/medium", 512 * KIB)
    make_tree(source, {"dir/deep/file": 1}, seed=2)
    assert stage(solo, source).source_bytes() == 256 * KIB + 88 * KIB + 1
    assert_staged(solo, source)


def test_kill_at_every_step_of_an_update_loses_nothing(solo, source, tmp_path):
    """Every file under a final name is one whole version, and the next run completes the update."""
    newer = tmp_path / "newer"
    shutil.copytree(source, newer, symlinks=True)
    shutil.rmtree(newer / "dir/deep")
    make_tree(newer, {"large": 2 * MIB, "dir/deep": 5, "new/file": 6}, seed=2)
    (newer / "empty").unlink()
    versions = [snapshot(source, attributes=False), snapshot(newer, attributes=False)]
    calls = f"call=renameat,renameat2,unlinkat,fsync path={solo.root}"
    for skip in range(1000):
        make_cold(solo.nodes[0])
        stage(solo, source)
        swap(source, newer)
        status = stage(solo, source, "--delete", rules=[f"{calls} after={skip} {KILL_JOB}"],
                       status=None).status
        found = snapshot(solo.nodes[0] / "data", attributes=False)
        assert all(found[path] in [version.get(path) for version in versions] for path in found)
        assert versions[0].keys() & versions[1].keys() <= found.keys()
        stage(solo, source, "--delete")
        assert_staged(solo, source)
        swap(source, newer)
        if status == 0:
            break
    assert skip > 10


def swap(left, right):
    spare = left.rename(left.with_name("spare"))
    right.rename(left)
    spare.rename(right)


def test_record_is_private(solo, source, copy):
    assert stat.S_IMODE((solo.nodes[0] / STATE).stat().st_mode) == 0o700


@pytest.mark.parametrize("damage", [
    lambda lane: flip_byte(lane, 16),  # The version.
    lambda lane: flip_byte(lane, 60),
    lambda lane: os.truncate(lane, 0),
    lambda lane: os.truncate(lane, 100),
    lambda lane: lane.unlink(),
    lambda lane: (shutil.rmtree(lane.parent), lane.parent.write_text("something else")),
], ids=["version", "digest", "empty", "cut", "lost", "replaced"])
def test_damaged_record_costs_a_comparison(solo, source, copy, damage):
    flip_byte(copy / "large")
    damage(solo.nodes[0] / STATE / "record/lane.0")
    assert "damaged or of an unknown version" in stage(solo, source).stderr
    assert_staged(solo, source)
    assert stage(solo, source).source_bytes() == 0


def test_disk_error_on_the_record_fails_the_node_and_keeps_the_record(solo, source, copy):
    run = stage(solo, source, rules=[f"call=openat path={STATE}/record/ do=EIO"], status=4)
    assert f"{STATE}/record" in run.error() and "Input/output error" in run.error()
    assert stage(solo, source).source_bytes() == 0


def test_verify_names_host_and_file_and_changes_nothing(cluster, source):
    stage(cluster, source)
    n0, n1, n2 = (node / "data" for node in cluster.nodes)
    make_tree(n0, {"dir/extra": 1})
    (n1 / "dir/deep/file").unlink()
    flip_byte(n2 / "large", 6 * MIB + 4)
    before = [snapshot(node) for node in cluster.nodes]
    run = stage(cluster, source, "--verify", status=1, rules=["call=openat path=/data/large direct=1 do=log"])
    assert [line for line in run.stderr.splitlines() if line.startswith("datastage: n")] == [
        "datastage: n0: 'data/dir/extra' is extra", "datastage: n1: 'data/dir/deep/file' is missing",
        "datastage: n2: 'data/large' differs in content"]
    assert "differences from the source: 2, on n[1-2]" in run.stderr
    assert {event.rank // 2 for event in run.events("log")} == {0, 1, 2}
    assert 0 <= run.source_bytes() - (6 * MIB + 600 * KIB + 4 * MIB) < 16 * KIB
    assert [snapshot(node) for node in cluster.nodes] == before


@pytest.mark.parametrize("name, change, finding", [
    ("dir/medium", flip_byte, "differs in content"),
    ("sparse", flip_byte, "differs in content"),
    ("large", lambda path: os.truncate(path, 5), f"has 5 bytes, not {6 * MIB + 5}"),
    ("large", lambda path: os.utime(path, (0, 0)), "differs in mtime"),
    ("dir", lambda path: path.chmod(0o707), "has mode 0707"),
    ("link", lambda path: (path.unlink(), path.symlink_to("dir")), "points to 'dir', not 'large'"),
    ("empty", lambda path: (path.unlink(), os.mkfifo(path)), "is a special file, not a file"),
    ("second", lambda path: os.replace(shutil.copy2(path, f"{path}~"), path), "is no longer a hard link"),
])
def test_verify_finds_what_force_then_repairs(solo, source, copy, name, change, finding):
    change(copy / name)
    assert f"n0: 'data/{name}' {finding}" in stage(solo, source, "--verify", "-q", status=1).stderr
    stage(solo, source, "-f")
    stage(solo, source, "--verify")


def test_verify_of_a_missing_or_unreadable_copy(solo, source):
    assert "n0: 'data' is missing" in stage(solo, source, "--verify", status=1).stderr
    assert os.listdir(solo.nodes[0]) == []
    stage(solo, source)
    run = stage(solo, source, "--verify", rules=["call=pread path=/data/large do=EIO"], status=1)
    assert run.stderr.count("n0: 'data/large' is unreadable") == 1


def test_verify_lists_extras_but_passes(solo, source, copy):
    make_tree(copy, {"mine/file": 1})
    assert "n0: 'data/mine' is extra" in stage(solo, source, "--verify").stderr


def test_verify_names_every_difference_when_verbose(solo, tmp_path):
    source = make_tree(tmp_path / "source", {f"f{number}": b"" for number in range(299)})
    assert "and 100 more" in stage(solo, source, "--verify", status=1).stderr
    assert stage(solo, source, "--verify", "-v", status=1).stderr.count("is missing") == 300
