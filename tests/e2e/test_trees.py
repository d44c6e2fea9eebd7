"""Awkward trees and layouts, staged through MPI and compared on every node."""

import os
import py_compile
import re
import socket
import stat
import sys

import pytest
from faults import stage
from harness import DATASTAGE, KIB, MIB, Cluster, make_tree, run, snapshot, strace

GIB = 1 << 30
ODD_NAMES = ["back\\slash", "new\nline", os.fsdecode(b"\xff"), "-dash", "\x1b[31mred", " space ", "数据", "*",
             "n" * 255]
BOUNDARIES = [4 * KIB, 256 * KIB, MIB, 2 * MIB, 8 * MIB]


def write_sparse(path, size, parts):
    with open(path, "wb") as file:
        for offset, data in parts.items():
            file.seek(offset)
            file.write(data)
        file.truncate(size)


def nonzero_pages(path):
    """All of a file's content, without reading its holes."""
    pages = {}
    with open(path, "rb", buffering=0) as file:
        offset = 0
        while True:
            try:
                offset = os.lseek(file.fileno(), offset, os.SEEK_DATA)
            except OSError:
                return pages
            page = file.read(4 * KIB)
            if any(page):
                pages[offset] = page
            offset += len(page)


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """One run on three nodes of two ranks, from a tree with every awkward thing that stays as it is."""
    root = tmp_path_factory.mktemp("trees")
    source = make_tree(root / "src", {
        "empty-dir": None, "empty-file": 0, "one": 1, "zeros": bytes(2 * MIB), "m.py": b"VALUE = 1\n",
        **{f"sizes/{size + step}": size + step for size in BOUNDARIES for step in (-1, 0, 1)},
        **{f"odd/{name}/{name}": 9 for name in ODD_NAMES},
        **{f"linked/{number}": 1000 for number in range(12)}, "linked/large": 3 * MIB, "linked/empty": 0,
        "/".join(["deep"] * 100): 5, "private": 10, "script": 10, "dated/before-1970": 1, "dated/2200": 1})
    for path in list((source / "linked").iterdir()):
        os.link(path, source / f"also-{path.name}")
    os.link(source / "linked/large", source / "odd/third-name")
    os.link(source / "one", root / "outside-name")
    (source / "odd/up").symlink_to("..")
    (source / "odd/link").symlink_to(ODD_NAMES[1])
    for name, mode in {"private": 0o600, "script": 0o751, "empty-dir": 0o3770, "dated": 0o700}.items():
        (source / name).chmod(mode)
    os.utime(source / "dated/before-1970", ns=(0, -86_400_123_456_789))
    os.utime(source / "dated/2200", ns=(0, 7_258_118_400_000_000_001))
    py_compile.compile(source / "m.py", source / f"__pycache__/m.{sys.implementation.cache_tag}.pyc",
                       invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    cluster = Cluster(root / "nodes")
    return source, cluster, cluster.run("-rv", source, "copy")


def test_every_node_has_exact_names_bytes_modes_and_times(staged):
    source, cluster, result = staged
    cluster.assert_copies(source, "copy")
    assert result.stderr == ""
    for node in cluster.nodes:
        assert sorted(os.listdir(node)) == [".copy.datastage", "copy"]


def test_hard_links_share_an_inode_and_move_once(staged):
    source, cluster, result = staged
    for node in cluster.nodes:
        for path in (node / "copy/linked").iterdir():
            assert path.samefile(node / f"copy/also-{path.name}")
            assert path.stat().st_nlink == (3 if path.name == "large" else 2)
        assert (node / "copy/one").stat().st_nlink == 1
    files = [path.lstat() for path in source.rglob("*") if stat.S_ISREG(path.lstat().st_mode)]
    total = sum({status.st_ino: status.st_size for status in files}.values())
    done = result.stdout.splitlines()[-1]
    assert done.startswith(f"DONE files={len(files)} ") and f" bytes={total} moved={total} " in done


def test_odd_names_are_escaped_in_the_output(staged):
    lines = staged[2].stdout.split("\n")
    for shown in [r"back\\slash", r"new\nline", r"\xff", r"\x1b[31mred", "数据"]:
        assert lines.count(f"STAGE copy/odd/{shown}/{shown} bytes=9") == 1


def test_python_does_not_recompile_the_copy(staged):
    for node in staged[1].nodes:
        trace = run(sys.executable, "-BSEv", "-c", "import m", cwd=node / "copy").stderr
        assert f".pyc matches {node.resolve()}/copy/m.py" in trace


def test_holes_take_no_space_and_offsets_pass_4_gib(cluster, tmp_path):
    source = make_tree(tmp_path / "src", {"": None})
    write_sparse(source / "huge", 4 * GIB + 1,
                 {0: b"first", 2 * GIB - 2: b"sign", 4 * GIB - 300 * KIB: b"\x07" * (300 * KIB) + b"!"})
    write_sparse(source / "middle", GIB, {GIB // 2: b"x"})
    write_sparse(source / "void", GIB, {})
    if (source / "void").stat().st_blocks > 0:
        pytest.skip("this file system has no holes")
    done = cluster.run("-r", source, "copy").stdout
    assert int(done.split("moved=")[1].split()[0]) < 4 * MIB
    for path in source.iterdir():
        for copy in (node / "copy" / path.name for node in cluster.nodes):
            assert copy.stat().st_size == path.stat().st_size
            assert copy.stat().st_blocks * 512 <= path.stat().st_blocks * 512 + 64 * KIB
            assert nonzero_pages(copy) == nonzero_pages(path)


@pytest.mark.parametrize("error", ["EINVAL", "EOPNOTSUPP", "EIO"])
def test_failing_hole_queries_cost_no_bytes(tmp_path, error):
    source, copy, log = tmp_path / "sparse", tmp_path / "copy", tmp_path / "log"
    write_sparse(source, 5 * MIB, {MIB: b"a", 4 * MIB + 5: b"b"})
    run(*strace(log, source, "lseek", f"error={error}"), DATASTAGE, source, copy)
    assert "INJECTED" in log.read_text()
    assert snapshot(copy) == snapshot(source)


def test_a_model_snapshot_gets_real_files_and_special_files_get_warnings(cluster, tmp_path, monkeypatch):
    cache = make_tree(tmp_path / "cache", {"blobs/h": 2 * MIB, "snapshots/r": None})
    source = cache / "snapshots/r"
    (source / "config").symlink_to("../../blobs/h")
    (source / "null").symlink_to("/dev/null")
    os.mkfifo(source / "fifo")
    monkeypatch.chdir(source)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    warnings = cluster.run("-r", source, "copy").stderr.splitlines()
    assert warnings == [f"datastage: warning: skipping the special file '{path}'"
                        for path in ("/dev/null", source.resolve() / "fifo", source.resolve() / "socket")]
    cluster.assert_copies(cache / "blobs/h", "copy/config")
    assert all(os.listdir(node / "copy") == ["config"] for node in cluster.nodes)


def test_a_lone_special_file_is_an_error(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "special file" in run(DATASTAGE, "fifo", "copy", cwd=tmp_path, status=3).stderr


def test_a_path_beyond_the_limit_is_named_before_anything_moves(tmp_path):
    folder = os.open(make_tree(tmp_path, {"src": None}) / "src", os.O_RDONLY)
    for _ in range(17):
        os.mkdir("d" * 250, dir_fd=folder)
        folder, above = os.open("d" * 250, os.O_RDONLY, dir_fd=folder), folder
        os.close(above)
    os.close(folder)
    assert "File name too long" in run(DATASTAGE, "-r", "src", "copy", cwd=tmp_path, status=3).stderr
    assert os.listdir(tmp_path) == ["src"]


@pytest.mark.parametrize("ranks, cyclic, options", [
    ((3, 3), False, ["-b", "300K", "-n", "1"]),
    ((8, 8), False, []),
    ((3, 1, 2), False, []),
    ((2, 3, 2), True, []),
    ((3,), False, []),
    ((1,) * 5, False, ["--memory", "2M"]),
    ((1,) * 7, False, ["--memory", "2M"]),
    ((1,) * 5, False, ["--memory", "3M"]),  # Teams of two, and a spare.
], ids=lambda value: "".join(map(str, value)) if not isinstance(value, bool) else "cyclic" * value)
def test_any_layout_gives_exact_copies(tmp_path, ranks, cyclic, options):
    source = make_tree(tmp_path / "src", {
        "large": 6 * MIB + 1, "medium": 700 * KIB, **{f"d{n % 5}/f{n}": n * 997 for n in range(60)}})
    for number in range(5):
        os.link(source / f"d{number}/f{number + 5}", source / f"link{number}")
    cluster = Cluster(tmp_path / "nodes", ranks, cyclic)
    done = cluster.run("-r", *options, source, "copy").stdout
    assert f" nodes={len(ranks)} lanes={min(ranks)}" in done
    cluster.assert_copies(source, "copy")
    for node in cluster.nodes:
        assert all((node / f"copy/link{number}").stat().st_nlink == 2 for number in range(5))


def test_long_run_in_which_the_message_size_grows(tmp_path):
    """Messages grow when MPI keeps its thread busy, which the delay sees to, and from 66 MB/s on."""
    source = make_tree(tmp_path / "src", {"large": 160 * MIB + 1})
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1, 1))
    done = stage(cluster, source, "-b", "1M", rules=["call=MPI_Iallgatherv path=data do=delay value=1"])
    cluster.assert_copies(source, "data")
    sizes = [event.bytes for event in done.events("delay") if event.rank == 0]
    has_grown = max(sizes) > 1.5 * 128 * KIB
    if not has_grown and float(re.search(r"^DONE .* GB/s=(\S+)", done.stdout, re.M)[1]) < 0.08:
        pytest.skip("this machine is too slow for messages to grow")
    assert sizes[0] < 1.5 * 128 * KIB and has_grown


def test_one_byte_reaches_every_node(cluster, tmp_path):
    source = make_tree(tmp_path, {"byte": 1}) / "byte"
    cluster.run(source, ".")
    cluster.assert_copies(source, "byte")
