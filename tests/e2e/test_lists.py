"""Lists of --files-from that are too long for every rank to hold, on nodes with several ranks."""

import os

import pytest
from faults import stage
from harness import BIN, Cluster, make_tree, run, snapshot

FILLER = [f"filler/d{number % 5}/{number}" for number in range(1100)]


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", dict.fromkeys(FILLER, 10))


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(3, 4))


def listing(source, *names):
    """The option for a list that has these names after the filler."""
    path = source.with_name("list")
    path.write_text("".join(f"{source}/{name}\n" for name in [*FILLER, *names]))
    return ["--files-from", path]


def stage_lines(cluster, source, *names, options=(), **settings):
    return stage(cluster, source, *options, operands=[*listing(source, *names), "-t", "data"], **settings)


def content(root):
    entries = snapshot(root, attributes=False)
    return {path: entry for path, entry in entries.items() if ".datastage" not in path}


def test_lines_of_every_shape_give_what_cp_gives(cluster, source, tmp_path):
    names = []
    for n in range(8):
        make_tree(source, {f"dir{n}/sub/a": 5, f"slash{n}/b": 6, f"merged{n}/m{n}": 7, f"blobs/{n}x": 8,
                           f"blobs/same{n}": 9, f"real{n}/c": 10})
        (source / f"renamed{n}").symlink_to(f"blobs/{n}x")
        (source / f"same{n}").symlink_to(f"blobs/same{n}")
        (source / f"to-dir{n}").symlink_to(f"real{n}")
        names += [f"dir{n}", f"slash{n}//", f"merged{n}/.", f"renamed{n}", f"same{n}", f"to-dir{n}"]
    lines = [f"{source}/{name}" for name in [*FILLER, *names]]
    (tmp_path / "cp").mkdir()
    run("cp", "-rH", *lines, tmp_path / "cp")

    stage_lines(cluster, source, *names)
    for node in cluster.nodes:
        assert content(node / "data") == content(tmp_path / "cp")
    assert stage_lines(cluster, source, *names).source_bytes() == 0
    shown = stage_lines(cluster, source, *names, options=["--dry-run"]).stdout
    for n in range(8):
        for typed, staged in [(f"slash{n}/b",) * 2, (f"renamed{n}",) * 2, (f"merged{n}/./m{n}", f"m{n}")]:
            assert f"{source}/{typed} -> data/{staged} (" in shown
    summed = run(BIN / "datastage-sum", *listing(source, *names)).stdout
    assert summed.startswith(f"{source}/{FILLER[0]}\t") and f"\n{source}/renamed7\t0\t8\t" in summed


def test_relative_lines_are_rank_0s(cluster, source):
    (cluster.nodes[0] / "here").symlink_to(source)
    source.with_name("list").write_text("".join(f"here/{name}\n" for name in FILLER))
    stage(cluster, source, operands=["--files-from", source.with_name("list"), "-t", "data"])
    for name in FILLER:
        copy = cluster.nodes[1] / "data" / os.path.basename(name)
        assert copy.read_bytes() == (source / name).read_bytes()


def test_links_lead_to_the_copies_of_other_lines(cluster, source):
    make_tree(source, {"links": None, "late": 5, "unlisted": 6})
    for n in range(40):
        (source / f"links/in{n}").symlink_to(source / "late")
        (source / f"links/out{n}").symlink_to("../unlisted")
    stage_lines(cluster, source, "links", "late")
    stage(cluster, source, operands=[*listing(source, "links", "late"), "-T", source, "tree"])
    for links in [node / root / "links" for node in cluster.nodes for root in ("data", "tree")]:
        for n in range(40):
            assert os.readlink(links / f"in{n}") == "../late"
            assert not (links / f"out{n}").is_symlink()
            assert (links / f"out{n}").read_bytes() == (source / "unlisted").read_bytes()


def test_leftovers_of_late_lines(cluster, source):
    make_tree(source, {f"late/{kind}{n}": 1 for kind in ("dropped", "excluded", "kept") for n in range(10)})
    stage_lines(cluster, source, "late")
    for path in source.glob("late/dropped*"):
        path.unlink()
    stage_lines(cluster, source, "late", options=["--exclude", "excluded*"])
    cluster.assert_copies(source / "late", "data/late")


def test_late_source_inside_the_copy_is_never_a_leftover(source, tmp_path):
    cluster = Cluster(tmp_path / "nodes", ranks=(4,))
    make_tree(source, {f"outer/inner/{n}": 1 for n in range(20)})
    stage_lines(cluster, source, "outer")
    stage_lines(cluster, source, "../nodes/n0/data/outer/inner", options=["--delete"])
    for path in ("data/outer/inner", "data/inner"):
        assert content(cluster.nodes[0] / path) == content(source / "outer/inner")


@pytest.mark.parametrize("names, status, message", [
    (["gone", "lost/deeper", "filler/d0/0/x"], 3, "3 entries cannot be read"),
    (["other/1099"], 2, "/other/1099' would both become '1099'"),
    (["../nodes/n0/data/own"], 2, "onto or into itself"),
])
def test_bad_late_line(cluster, source, names, status, message):
    make_tree(source, {"other/1099": 1})
    for node in cluster.nodes:
        make_tree(node, {"data/own": 1})
    assert message in stage_lines(cluster, source, *names, status=status).error()
    assert all(os.listdir(node / "data") == ["own"] for node in cluster.nodes)


def test_nul_far_into_a_list_of_lines(solo, source):
    source.with_name("list").write_bytes(b"filler\n" * 200_000 + b"\0")
    result = stage(solo, source, "--files-from", source.with_name("list"), status=3)
    assert f"first name in '{source.with_name('list')}': File name too long" in result.error()
