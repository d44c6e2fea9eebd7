"""--relocate: environments work from where they lie, and the five promises hold for the changed files."""

import json
import os
import re
import shutil
import sys

import pytest
from archives import unpack
from environments import (PYTHON, assert_installed_in, compile_module, files_with_prefix, make_base,
                          make_conda, make_packed, make_venv, site_packages)
from faults import STATE, assert_staged, assert_unpublished, flip_byte, stage
from harness import Cluster, make_tree, run, snapshot

needs_python = pytest.mark.skipif(not PYTHON.exists(), reason="needs the system's Python")


@pytest.fixture
def conda(tmp_path):
    return make_conda(tmp_path / "env")


@pytest.fixture
def copy(solo):
    return solo.nodes[0] / "data"


def relocate(cluster, source, *options, **settings):
    return stage(cluster, source, "--relocate", *options, **settings)


def inodes(root):
    return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns) for path in root.rglob("*")}


def test_each_node_gets_its_own_prefix_and_forwards_the_original(tmp_path, conda):
    before = snapshot(conda)
    pair = Cluster(tmp_path / "nodes", ranks=(2, 2))
    assert "warning" not in relocate(pair, conda).stderr
    first = inodes(pair.nodes[0] / "data")

    grown = Cluster(tmp_path / "nodes", ranks=(3, 3, 3))
    assert relocate(grown, conda).source_bytes() == 0
    assert inodes(grown.nodes[0] / "data") == first
    for node in grown.nodes:
        assert_installed_in(node / "data")
        assert {path: entry[2:] for path, entry in snapshot(node / "data").items()} == {
            path: entry[2:] for path, entry in before.items()}
    assert snapshot(conda) == before

    flip_byte(grown.nodes[1] / "data/lib/libtool.so", 3)
    damaged = relocate(grown, conda, "--verify", status=1).stderr
    assert "n1: 'data/lib/libtool.so' differs in content" in damaged and "2, on n1;" in damaged


@pytest.mark.parametrize("make", [
    lambda root: make_conda(root, installer="mamba"),
    lambda root: make_conda(root, "/e"),
    lambda root: make_conda(root, "/made/elsewhere" * 13, installer="mamba"),
    make_packed,
], ids=["mamba", "shorter prefix", "longer prefix", "conda-pack"])
def test_conda(solo, copy, tmp_path, make):
    source = make(tmp_path / "env")
    assert "warning" not in relocate(solo, source).stderr
    assert_installed_in(copy)
    first = inodes(copy)
    again = relocate(solo, source)
    assert again.source_bytes() == 0 and again.moved() == 0 and inodes(copy) == first
    assert relocate(solo, source, "--dry-run").moved() == 0
    relocate(solo, source, "--verify")


def test_conda_pack_archive(tmp_path):
    archive = tmp_path / "env.tar"
    run("tar", "-C", make_packed(tmp_path / "env"), "-cf", archive, ".")
    unpack(Cluster(tmp_path / "nodes", ranks=(2,)), archive, "--relocate")
    pair = Cluster(tmp_path / "nodes", ranks=(2, 2))
    assert unpack(pair, archive, "--relocate").source_bytes() == 0
    unpack(pair, archive, "--relocate", "--verify")
    for node in pair.nodes:
        assert_installed_in(node / "data")


def test_conda_pack_that_has_been_unpacked(solo, copy, tmp_path):
    source = make_conda(tmp_path / "env", "/unpacked/here")
    shutil.copy(make_packed(tmp_path / "packed") / "bin/conda-unpack", source / "bin")
    relocate(solo, source)
    assert_installed_in(copy)


def test_environments_with_one_old_prefix(solo, copy, tmp_path):
    for name in ("first", "second"):
        make_conda(tmp_path / "envs" / name, tmp_path / "envs/second")
    relocate(solo, tmp_path / "envs")
    assert_installed_in(copy / "first")
    assert_installed_in(copy / "second")


def test_links_become_relocated_files_or_stay_links(solo, copy, conda):
    (conda / "share/same.bin").symlink_to("small.bin")
    relocate(solo, conda, "-L")
    assert (copy / "share/same.bin").read_bytes() == files_with_prefix(copy)["share/small.bin"]
    relocate(solo, conda)
    assert os.readlink(copy / "share/same.bin") == "small.bin"


def test_node_that_fails_while_it_rewrites_drops_out(tmp_path, conda):
    pair = Cluster(tmp_path / "nodes", ranks=(1, 1))
    rule = "call=renameat path=originals/lib/libtool.so rank=1 do=EIO"
    assert relocate(pair, conda, "--min-nodes", "1", rules=[rule]).events("EIO")
    assert_installed_in(pair.nodes[0] / "data")
    assert not (pair.nodes[1] / "data").exists()


def test_option_comes_and_goes_without_reading_the_source(solo, copy, conda):
    hint = "datastage: 'data' is a Python environment; add --relocate to make it work from there"
    assert stage(solo, conda).stderr.count(hint) == 1
    assert_staged(solo, conda)
    assert "'data/bin/tool' is not relocated" in relocate(solo, conda, "--verify", status=1).stderr

    relocated = relocate(solo, conda)
    assert relocated.source_bytes() == 0 and "--relocate" not in relocated.stderr
    assert_installed_in(copy)
    assert "'data/bin/tool' is relocated; verify it with" in stage(solo, conda, "--verify", status=1).stderr

    assert stage(solo, conda).source_bytes() == 0
    assert_staged(solo, conda)


def test_copy_that_has_been_moved(solo, conda):
    relocate(solo, conda, operands=["-rT", conda, "old/data"])
    (solo.nodes[0] / "old").rename(solo.nodes[0] / "newer")
    operands = ["-rT", conda, "newer/data"]
    relocate(solo, conda, "--verify", operands=operands, status=1)
    assert relocate(solo, conda, operands=operands).source_bytes() == 0
    assert_installed_in(solo.nodes[0] / "newer/data")


@pytest.mark.parametrize("name, offset",
                         [("lib/libtool.so", 5), ("lib/libtool.so", 9999), ("lib/long.txt", 5)])
def test_damage_is_found_and_repaired(solo, copy, conda, name, offset):
    relocate(solo, conda)
    flip_byte(copy / name, offset)
    assert f"'data/{name}' differs in content" in relocate(solo, conda, "--verify", status=1).stderr
    assert relocate(solo, conda).files_read() == {name}
    assert_installed_in(copy)


@pytest.mark.parametrize("options", [[], ["--relocate"]])
@pytest.mark.parametrize("lose", [os.remove, lambda path: flip_byte(path, 50)], ids=["missing", "damaged"])
def test_rewritten_file_is_not_taken_for_exact_without_its_edits(solo, copy, conda, options, lose):
    relocate(solo, conda)
    lose(solo.nodes[0] / STATE / "record/edits.0")
    stage(solo, conda, *options)
    assert_installed_in(copy) if options else assert_staged(solo, conda)


def test_source_changes(solo, copy, conda):
    relocate(solo, conda)
    (conda / "bin/tool").write_text(f"#!{conda}/bin/python3\n")
    (conda / "lib/long.txt").unlink()
    os.utime(copy / "lib/long.txt", ns=(0, (copy / "lib/long.txt").stat().st_mtime_ns))
    assert relocate(solo, conda, "--delete").files_read() == {"bin/tool"}
    assert (copy / "bin/tool").read_text() == f"#!{copy}/bin/python3\n"
    assert not (copy / "lib/long.txt").exists()


@pytest.mark.parametrize("options", [[], ["--relocate"]])
@pytest.mark.parametrize("rule", [
    "call=renameat path=originals/lib/libtool.so",
    "call=pwrite path=partial/pending/lane",
    "call=pwrite path=partial/record/lane",
], ids=["while it rewrites", "before the renames", "after the renames"])
def test_killed_run_keeps_its_work(solo, copy, conda, rule, options):
    relocate(solo, conda, rules=[f"{rule} do=signal value=9"], status=-9)
    assert stage(solo, conda, *options).source_bytes() == 0
    assert_installed_in(copy) if options else assert_staged(solo, conda)


def test_prefix_that_does_not_fit(solo, copy, tmp_path):
    packed = make_packed(tmp_path / "packed", "/short/placeholder")
    assert "has no room for a prefix of" in relocate(solo, packed, status=2).error()
    assert_unpublished(solo)

    installed = make_conda(tmp_path / "env", "/e", placeholder="/short/placeholder")
    warning = f"small.bin' has no room for a prefix of {len(str(copy))} bytes, and still names '/e'"
    assert warning in relocate(solo, installed).stderr
    assert (copy / "share/small.bin").read_bytes() == (installed / "share/small.bin").read_bytes()


def test_damaged_list_is_named(solo, conda):
    (conda / "conda-meta/cut-1.0-0.json").write_text('{"paths_data": ')
    assert "'data/conda-meta/cut-1.0-0.json' is not in a known format" in relocate(solo, conda).stderr
    assert "nothing to relocate" in relocate(solo, conda, "--exclude", "conda-meta").stderr


@pytest.mark.parametrize("name", ["it's", "$(date)", "a:b", "a\nb"])
def test_destination_that_scripts_cannot_name(solo, conda, name):
    assert "cannot relocate" in relocate(solo, conda, operands=["-rT", conda, name], status=2).error()
    assert not os.listdir(solo.nodes[0])


def test_split_and_from(tmp_path):
    source = make_tree(tmp_path / "source", {f"shards/{number}": 1000 for number in range(4)})
    make_conda(source / "env")
    pair = Cluster(tmp_path / "nodes", ranks=(1, 1))
    assert "name it with --common" in relocate(pair, source, "--split", status=2).stderr
    relocate(pair, source, "--split", "--common", "env")
    for node in pair.nodes:
        assert_installed_in(node / "data/env")

    original = make_conda(pair.nodes[0] / "own")
    before = snapshot(original)
    relocate(pair, original, "--from", "n0", operands=["-rT", original, "own"])
    assert snapshot(original) == before
    assert_installed_in(pair.nodes[1] / "own")


@pytest.mark.parametrize("mode, same_length", [
    ("TIMESTAMP", False), ("TIMESTAMP", True), ("CHECKED_HASH", False), ("UNCHECKED_HASH", False)])
def test_compiled_files_stay_valid(solo, copy, tmp_path, mode, same_length):
    source = make_conda(tmp_path / "env", "/" + "e" * (len(str(copy)) - 1) if same_length else None)
    compile_module(source / "lib/settings.py", mode)
    relocate(solo, source)
    imported = run(sys.executable, "-E", "-c", "import settings; print(settings.DATA)", cwd=copy / "lib")
    assert imported.stdout == f"{copy}/share\n"
    relocate(solo, source, "--verify")  # Python has not compiled it again.


@needs_python
@pytest.mark.parametrize("name, options", [("data", []), ("data", ["-P"]), ("a b&c", []), ("long" * 60, [])],
                         ids=["plain", "absolute links", "spaces", "long"])
def test_venv_with_its_base(solo, tmp_path, name, options):
    base = make_base(tmp_path / "shared/pythons/base")
    venv = make_venv(tmp_path / "shared/venv", base / "bin/python3")
    operands = ["-r", *options, "-t", name, venv, base]
    assert "warning" not in relocate(solo, venv, operands=operands).stderr
    relocate(solo, venv, "--verify", operands=operands)
    shutil.rmtree(tmp_path / "shared")
    copy = solo.nodes[0] / name
    out = run("bash", "-ec", '. "$0"/venv/bin/activate; where; echo "$VIRTUAL_ENV"', copy).stdout
    assert out.splitlines() == [f"{copy}/venv", f"{copy}/base", f"{copy}/venv"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("name", ["e", "a-name-that-is-longer-than-the-old-one"])
def test_program_finds_the_staged_library(solo, tmp_path, name):
    env = make_tree(tmp_path / "a-name-of-middle-length", {
        "conda-meta": None, "bin/main.c": b"int seven(void); int main(void) { return seven(); }",
        "lib/seven.c": b"int seven(void) { return 7; }"})
    run("cc", "-shared", "-fPIC", "-o", "lib/libseven.so", "lib/seven.c", cwd=env)
    run("cc", "-o", "bin/main", "bin/main.c", "-Llib", "-lseven", f"-Wl,-rpath,/none:{env}/lib", cwd=env)
    relocate(solo, env, operands=["-rT", env, name])
    shutil.rmtree(env)
    run(solo.nodes[0] / name / "bin/main", status=7)


@needs_python
def test_what_is_left_out_is_named_and_what_is_staged_is_followed(solo, copy, tmp_path):
    project = make_tree(tmp_path / "project", {"src/inner.py": b""})
    base = make_base(tmp_path / "base")
    venv = make_venv(project / ".venv", base / "bin/python3")
    (tmp_path / "link").symlink_to(project)
    make_tree(venv, {"bin/aliased": f"#!{tmp_path}/link/.venv/bin/python\n".encode(),
                     "bin/foreign": b"#!/opt/other/bin/python3\n",
                     "bin/notes": f"{venv}2 /x{venv} {venv}/bin".encode()})
    origin = {"url": "file:///home/my%20tool", "dir_info": {"editable": True}}
    make_tree(site_packages(venv), {"inner.pth": f"{project}/src\r\n".encode(),
                                    "tool.pth": b"/home/my tool/src",
                                    "tool-1.dist-info/direct_url.json": json.dumps(origin).encode()})

    assert re.findall("^datastage: warning: (.*)", relocate(solo, project).stderr, re.M) == [
        "'data/.venv' has an editable install of '/home/my tool', which is not staged with it",
        f"'data/.venv' still uses the Python in '{base}/bin'; stage that in the same command",
        "'data/.venv/bin/foreign' still runs '/opt/other/bin/python3'"]
    inner = run(copy / ".venv/bin/python", "-Bc", "import inner; print(inner.__file__)").stdout
    assert inner == f"{copy}/src/inner.py\n"
    assert (copy / ".venv/bin/aliased").read_text() == f"#!{copy}/.venv/bin/python\n"
    assert (copy / ".venv/bin/notes").read_text() == f"{venv}2 /x{venv} {copy}/.venv/bin"
