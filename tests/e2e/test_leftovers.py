"""What datastage removes and overwrites, and what it never does."""

import os
import shutil

import pytest
from faults import STATE, Run, assert_staged, flip_byte, stage
from harness import DATASTAGE, KIB, MIB, Cluster, make_tree, run, snapshot

FILES = {"a": 100, "b": 100, "dir/c": 100, "dir/d": 100, "old": 100}


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", FILES)


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(2, 2))


def names(cluster):
    """The files of the copy, which must be the same on all nodes."""
    found = [{path for path, entry in snapshot(node / "data").items() if entry[0] != "d"}
             for node in cluster.nodes]
    assert all(paths == found[0] for paths in found)
    return found[0]


def test_one_node_keeps_and_names_them_until_delete(solo, source):
    stage(solo, source)
    (source / "old").rename(source / "new")
    for _ in range(2):
        assert "kept 'data/old' from an earlier run; --delete removes it" in stage(solo, source).stderr
    assert names(solo) == {*FILES, "new"}
    assert "removed 'data/old'" in stage(solo, source, "--delete", "-q").stderr
    assert_staged(solo, source)


def test_separate_commands_collect_into_one_folder(solo, tmp_path):
    for number in range(3):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        stage(solo, make_tree(tmp_path / "out", {f"rank{number}": 10}),
              env={"DATASTAGE_NODE_NAME": f"n{number}"})
    assert names(solo) == {"rank0", "rank1", "rank2"}


def test_several_nodes_remove_what_the_source_dropped_unless_told_to_keep(cluster, source):
    stage(cluster, source)
    (source / "old").unlink()
    stage(cluster, source, "--keep")
    assert "old" in names(cluster)
    assert "removed 'data/old', which the source has dropped" in stage(cluster, source, "-q").stderr
    assert_staged(cluster, source)


@pytest.mark.parametrize("dropped", [["a", "b", "old"], ["large"], [*FILES, "large"]],
                         ids=["files", "bytes", "all"])
def test_source_that_has_lost_most_of_the_tree(cluster, source, dropped):
    make_tree(source, {"large": 1000} if "large" in dropped else {})
    stage(cluster, source)
    before = snapshot(cluster.nodes[1] / "data")
    for name in dropped:
        (source / name).unlink()
    assert "the source has lost most of what 'data' holds" in stage(cluster, source, status=3).error()
    assert snapshot(cluster.nodes[1] / "data") == before
    if len(dropped) > 3:
        assert "has no files" in stage(cluster, source, "--delete", status=3).error()
        assert snapshot(cluster.nodes[1] / "data") == before
    else:
        stage(cluster, source, "--delete")
        assert_staged(cluster, source)


@pytest.mark.parametrize("option, expected", [("--delete", {"a", "new"}), ("--keep", {*FILES, "new"})])
def test_copy_of_another_source_needs_a_decision(cluster, source, tmp_path, option, expected):
    stage(cluster, source)
    before = snapshot(cluster.nodes[0] / "data")
    revision = make_tree(tmp_path / "revision", {"a": 100, "new": 5}, seed=2)
    message = stage(cluster, revision, status=2).error()
    assert "--delete" in message and "--keep" in message and snapshot(cluster.nodes[0] / "data") == before
    stage(cluster, revision, option)
    assert names(cluster) == expected


def test_merged_sources_and_filters_remove_nothing(cluster, source, tmp_path):
    other = make_tree(tmp_path / "other", {"e": 1})
    for words in ([f"{source}/."], [f"{other}/."], ["--exclude", "dir", f"{source}/."]):
        stage(cluster, source, operands=["-r", *words, "data"])
    assert names(cluster) == {*FILES, "e"}
    shutil.rmtree(cluster.nodes[1] / "data")
    assert stage(cluster, source, operands=["-r", f"{source}/.", "data"]).source_bytes() == 0


def test_files_beside_the_operands_are_kept_and_named(cluster, source):
    stage(cluster, source, operands=["-t", "data", source / "a", source / "b", source / "old"])
    operands = ["-t", "data", source / "a", source / "b"]
    assert "kept 'data/old'" in stage(cluster, source, operands=operands).stderr
    assert "removed 'data/old'" in stage(cluster, source, "--delete", operands=operands).stderr


def test_leftover_is_remembered_across_another_filter(cluster, source):
    stage(cluster, source)
    (source / "old").unlink()
    stage(cluster, source, "--keep", "--exclude", "b")
    stage(Cluster(cluster.root, ranks=(3, 3)), source, "--exclude", "dir")
    assert names(cluster) == set(FILES) - {"old"}


def test_file_that_one_node_does_not_list_is_not_removed(cluster, source):
    stage(cluster, source)
    result = stage(cluster, source, rules=[f"call=getdents64 path={source}/dir do=empty"], status=3)
    assert "was missing when its directory was listed" in result.stderr
    cluster.assert_copies(source, "data")


def test_originals_that_a_run_only_skipped_are_never_removed(cluster, source):
    for node in cluster.nodes:
        shutil.copytree(source, node / "data")
    stage(cluster, source)
    (source / "old").unlink()
    stage(cluster, source, "--delete")
    assert names(cluster) == set(FILES)


@pytest.mark.parametrize("edit, stays", [
    (flip_byte, True), (lambda path: path.chmod(0o600), True), (lambda path: path.touch(), True),
    (lambda path: os.replace(shutil.copy2(path, f"{path}~"), path), True),
    (lambda path: os.link(path, path.parents[1] / "spare"), False),
], ids=["edited", "chmod", "touched", "replaced", "linked"])
def test_only_unchanged_leftovers_go(solo, source, edit, stays):
    stage(solo, source)
    (source / "old").unlink()
    edit(solo.nodes[0] / "data/old")
    for option in ("--keep", "--delete"):
        stage(solo, source, option)
    assert ("old" in names(solo)) == stays


def test_source_inside_the_copy_is_no_leftover(solo, source):
    stage(solo, source)
    stage(solo, source, "--delete", operands=["-rT", "data/dir", "data"])
    assert names(solo) == {"c", "d", "dir/c", "dir/d"}


def test_delete_makes_room_only_if_that_is_enough(solo, tmp_path):
    old, new = (make_tree(tmp_path / name, {name: 2 * MIB}) for name in ("old", "new"))
    huge = make_tree(tmp_path / "huge", {"huge": 4 * MIB})
    stage(solo, old)
    full = [f"call=fstatfs do=free-bytes value={100 * KIB}", "call=unlinkat,pwrite do=log"]
    stage(solo, new, rules=full, status=4)
    stage(solo, huge, "--delete", rules=full, status=4)
    assert names(solo) == {"old"}
    paths = [os.path.basename(event.path) for event in stage(solo, new, "--delete", rules=full).events("log")]
    assert paths.index("old") < paths.index("new")
    assert_staged(solo, new)


def test_links_that_lead_to_the_files_they_would_replace(solo, tmp_path):
    make_tree(solo.nodes[0] / "data", {"file": b"precious"})
    source = make_tree(tmp_path / "source", {"": None})
    (source / "file").symlink_to(solo.nodes[0] / "data/file")
    assert "which it would replace" in stage(solo, source, "-P", status=2).error()
    assert (solo.nodes[0] / "data/file").read_bytes() == b"precious"


def test_users_file_where_the_source_has_a_directory(solo, source):
    make_tree(solo.nodes[0] / "data", {"dir": b"precious"})
    message = stage(solo, source, "--delete", status=2).error()
    assert "cannot overwrite the non-directory 'data/dir'" in message
    assert (solo.nodes[0] / "data/dir").read_bytes() == b"precious"


def test_directory_gives_way_to_a_file_by_the_same_rule(cluster, solo, source):
    for nodes in (cluster, solo):
        stage(nodes, source)
    shutil.rmtree(source / "dir")
    make_tree(source, {"dir": 5})
    assert "add --delete" in stage(solo, source, status=2).error()
    assert "removed 'data/dir/c'" in stage(cluster, source).stderr
    assert_staged(cluster, source)


@pytest.mark.parametrize("moment", ["call=pwrite path=tree/dir", "call=renameat2"])
def test_user_writes_into_a_directory_that_is_being_replaced(solo, source, moment):
    stage(solo, source)
    shutil.rmtree(source / "dir")
    make_tree(source, {"dir": 5})
    update = Run(solo, source, "--delete", rules=[f"{moment} times=1 do=wait"])
    update.wait_for("wait")
    make_tree(solo.nodes[0] / "data", {"dir/checkpoint": b"precious"})
    assert "somebody has written 'data/dir/checkpoint'" in update.go_on().finish(2).error()
    assert (solo.nodes[0] / "data/dir/checkpoint").read_bytes() == b"precious"


def test_source_in_the_state_directory(solo, source):
    stage(solo, source)
    inside = make_tree(solo.nodes[0] / STATE / "partial", {"file": b"precious"})
    assert "keeps and removes its own files" in stage(solo, inside, status=2).error()
    assert (inside / "file").read_bytes() == b"precious"


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--memory", "wrong"]])
def test_report_overwrites_only_a_report(tmp_path, options):
    make_tree(tmp_path, {"a": b'{"precious": 1}', "b": 1, "dest": None})
    result = run(DATASTAGE, *options, "--report", "a", "b", "dest", cwd=tmp_path, status=2)
    assert "not a report" in result.stderr and (tmp_path / "a").read_bytes() == b'{"precious": 1}'
    for _ in range(2):
        run(DATASTAGE, "--report", "report.json", "b", "dest", cwd=tmp_path)


def test_help_says_when_anything_is_removed():
    for option in ("--help", "--man-page"):
        assert "removes only leftovers" in run(DATASTAGE, option).stdout
    assert "exclude each other" in run(DATASTAGE, "--delete", "--keep", "a", "b", status=2).stderr


def test_users_copy_in_the_place_of_one_that_a_failed_run_published(solo, source):
    stage(solo, source, rules=["call=renameat path=/record do=signal value=9"], status=-9)
    shutil.rmtree(solo.nodes[0] / "data")
    shutil.copytree(source, solo.nodes[0] / "data")
    (source / "old").unlink()
    stage(solo, source, "--delete")
    assert "old" in names(solo)
