"""Symbolic links by default, with -L and with -P."""

import os

import pytest
from harness import DATASTAGE, make_tree, run, snapshot

FOLLOWED = None


@pytest.fixture
def shared(tmp_path):
    root = make_tree(tmp_path.resolve() / "shared", {
        "src/f": 100, "src/sub/g": 200, "src/sub/deep/h": 300, "outside/o": 400, "outside/dir/p": 500})
    (root / "src/to-f").symlink_to("f")
    (root / "src/to-deep").symlink_to("sub/deep")
    (root / "outside/back").symlink_to("../src/f")
    (root / "alias").symlink_to("src")
    return root


def stage(shared, *options, status=0):
    """Returns what datastage said and the copy, which has another name and depth than the source."""
    copy = shared.parent / "local/scratch/copy"
    result = run(DATASTAGE, "-rT", *options, shared / "src", copy, status=status)
    assert copy.exists() == (status == 0)
    return result.stderr, copy


def assert_like_cp(shared, copy, option):
    run("cp", "-a", option, shared / "src", shared / "by-cp")
    assert snapshot(copy) == snapshot(shared / "by-cp")


LINKS = [
    ("link", "f", "f"),
    ("link", "./sub//g", "./sub//g"),
    ("link", "sub/", "sub/"),
    ("link", "to-f", "to-f"),
    ("link", "to-deep/h", "to-deep/h"),
    ("sub/deep/link", "../../f", "../../f"),
    ("link", "to-deep/../g", "sub/g"),
    ("sub/link", "{shared}/src/f", "../f"),
    ("sub/link", "{shared}/src/to-f", "../to-f"),
    ("link", "{shared}/alias/sub", "sub"),
    ("link", "../src/sub/g", "sub/g"),
    ("link", "../outside/back", "f"),
    ("link", "../outside/o", FOLLOWED),
    ("sub/link", "{shared}/outside/o", FOLLOWED),
    ("sub/link", "../../outside/dir", FOLLOWED),
]


@pytest.mark.parametrize("name, text, kept", LINKS)
def test_a_link_stays_only_if_it_resolves_inside_the_tree(shared, name, text, kept):
    link = shared / "src" / name
    link.symlink_to(text.format(shared=shared))
    warnings, copy = stage(shared)
    assert warnings == ""
    assert (os.readlink(copy / name) if (copy / name).is_symlink() else FOLLOWED) == kept
    assert (copy / name).resolve().is_relative_to(copy)
    assert snapshot((copy / name).resolve()) == snapshot(link.resolve())


@pytest.mark.parametrize("option", ["-L", "-P"])
def test_links_are_all_followed_or_all_kept_as_by_cp(shared, option):
    for number, (name, text, _) in enumerate(LINKS):
        (shared / f"src/{name}{number}").symlink_to(text.format(shared=shared))
    assert_like_cp(shared, stage(shared, option)[1], option)


def test_links_inside_a_followed_directory_obey_the_same_rule(shared):
    (shared / "src/sub/out").symlink_to("../../outside/dir")
    for name, text in {"near": "p", "whole": shared / "outside/dir/p", "home": "../../src/f",
                       "here": ".", "far": "../o"}.items():
        (shared / "outside/dir" / name).symlink_to(text)
    out = stage(shared)[1] / "sub/out"
    assert {path.name: os.readlink(path) for path in out.iterdir() if path.is_symlink()} == {
        "near": "p", "whole": "p", "home": "../../f", "here": "."}
    assert snapshot(out / "far") == snapshot(shared / "outside/o")


@pytest.mark.parametrize("text, kept", [
    ("gone", "gone"), ("{shared}/src/sub/gone/x", "sub/gone/x"), ("../gone", "../gone"),
    ("{shared}/src/f/..", "{shared}/src/f/.."), ("{shared}/src/gone/..", "{shared}/src/gone/..")])
def test_a_dangling_link_is_kept_with_a_warning(shared, text, kept):
    (shared / "src/link").symlink_to(text.format(shared=shared))
    assert "cannot follow the dangling link" in stage(shared, "-L", status=3)[0]
    warnings, copy = stage(shared)
    assert f"warning: keeping the dangling link '{shared}/src/link'" in warnings
    assert os.readlink(copy / "link") == kept.format(shared=shared) and not (copy / "link").exists()


@pytest.mark.parametrize("links, message", [
    ({"src/link": "link"}, "cycle of symbolic links: '{0}/src/link' -> '{0}/src/link'"),
    ({"src/a": "b", "src/b": "a"}, "cycle of symbolic links: '{0}/src/a' -> '{0}/src/b' -> '{0}/src/a'"),
    ({"src/up": ".."}, "cycle: the link '{0}/src/up' -> '..' leads back to '{0}'"),
    ({"src/out": "../outside/dir", "outside/dir/up": ".."}, "cycle: the link '{0}/outside/dir/up'"),
])
def test_a_link_that_cannot_be_staged_is_named_unless_all_are_kept(shared, links, message):
    for name, text in links.items():
        (shared / name).symlink_to(text)
    assert message.format(shared) in stage(shared, status=3)[0]
    assert message.format(shared) in stage(shared, "-L", status=3)[0]
    assert_like_cp(shared, stage(shared, "-P")[1], "-P")


def test_a_link_to_its_parent_is_a_cycle_only_when_followed(shared):
    (shared / "src/sub/up").symlink_to("..")
    assert f"cycle: the link '{shared}/src/sub/up' -> '..'" in stage(shared, "-L", status=3)[0]
    assert snapshot(stage(shared)[1]) == snapshot(shared / "src")


def test_two_directories_that_lead_to_each_other_are_a_cycle_when_followed(shared):
    make_tree(shared / "src", {"a": None, "b": None})
    (shared / "src/a/to-b").symlink_to("../b")
    (shared / "src/b/to-a").symlink_to("../a")
    assert "cycle: the link" in stage(shared, "-L", status=3)[0]


def test_a_link_to_something_left_out_is_followed(shared):
    (shared / "src/through").symlink_to("to-deep/../../f")
    copy = stage(shared, "--exclude", "sub")[1]
    assert not (copy / "sub").exists()
    assert snapshot(copy / "to-deep") == snapshot(shared / "src/sub/deep")
    assert os.readlink(copy / "through") == "f"


def test_a_link_into_another_operand_stays_a_link(shared, tmp_path):
    (shared / "src/sub/link").symlink_to("../../outside/dir/p")
    run(DATASTAGE, "-rt", tmp_path / "both", shared / "src", shared / "outside/dir")
    assert os.readlink(tmp_path / "both/src/sub/link") == "../../dir/p"
    run(DATASTAGE, "-rt", tmp_path / "one", "--exclude", "dir", shared / "src", shared / "outside/dir")
    assert snapshot(tmp_path / "one/src/sub/link") == snapshot(shared / "outside/dir/p")


def test_a_link_to_a_program_stays_so_that_the_program_finds_its_library(shared):
    base = make_tree(shared / "base", {"bin": None, "lib": None, "lib.cpp": b"int answer() { return 42; }",
                                       "main.cpp": b"int answer(); int main() { return answer(); }"})
    run("c++", "-shared", "-fPIC", "lib.cpp", "-o", "lib/libanswer.so", cwd=base)
    run("c++", "main.cpp", "-Llib", "-lanswer", "-Wl,-rpath,$ORIGIN/../lib", "-o", "bin/python", cwd=base)
    (shared / "src/python").symlink_to("../base/bin/python")
    (shared / "src/python3").symlink_to("python")
    (shared / "outside/o").chmod(0o755)
    (shared / "src/data").symlink_to("../outside/o")
    copy = stage(shared)[1]
    run(copy / "python3", status=42)
    assert os.readlink(copy / "python3") == "python" and not (copy / "data").is_symlink()


@pytest.mark.parametrize("text, kept", [("out/p", "out/p"), ("last", "last"), ("{shared}/src/last", "last")])
def test_data_behind_a_chain_of_links_is_staged_once(shared, text, kept):
    (shared / "src/out").symlink_to("../outside/dir")
    (shared / "src/last").symlink_to("../outside/o")
    (shared / "src/first").symlink_to(text.format(shared=shared))
    copy = stage(shared)[1]
    assert os.readlink(copy / "first") == kept and (copy / "first").resolve().is_relative_to(copy)
    assert (copy / "first").read_bytes() == (shared / "src/first").read_bytes()


def test_links_into_the_operating_system_stay(shared):
    (shared / "src/os-release").symlink_to("/usr/lib/os-release")
    assert os.readlink(stage(shared)[1] / "os-release") == "/usr/lib/os-release"


def test_absolute_links_in_the_root_of_a_container_stay(shared):
    make_tree(shared / "src", {"etc": None, "usr": None})
    (shared / "src/etc/temporary").symlink_to("/tmp")
    assert os.readlink(stage(shared)[1] / "etc/temporary") == "/tmp"
