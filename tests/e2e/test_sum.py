"""datastage-sum against md5sum, hashlib and xxhsum."""

import hashlib
import os
import re
import shutil

import pytest
from harness import BIN, DATASTAGE, MIB, make_tree, run

SUM = BIN / "datastage-sum"
GIB = 1 << 30
SIZES = {"a": 1, "b/c": 3 * MIB + 1, "b/d/e": 4097, "empty": 0}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_tree(tmp_path / "data", SIZES)


def sums(*args, **options):
    return [line.split("\t") for line in run(SUM, *args, **options).stdout.splitlines()]


@pytest.mark.parametrize("options, tool", [([], ["xxhsum", "-H3"]), (["--md5"], ["md5sum"])])
@pytest.mark.parametrize("settings", [[], ["-n", "1", "-b", "1000"]])
def test_digests_are_those_of_the_usual_tools(tree, options, tool, settings):
    if not shutil.which(tool[0]):
        pytest.skip(f"needs {tool[0]}")
    assert sums(*options, *settings, "data") == [
        [f"data/{name}", "0", str(size), re.search("[0-9a-f]{16,}", run(*tool, f"data/{name}").stdout)[0]]
        for name, size in SIZES.items()]


def test_each_gib_has_a_line(tree):
    with open("large", "wb") as file:
        file.seek(GIB)
        file.write(b"tail")
    assert sums("--md5", "large") == [
        ["large", "0", str(GIB), "cd573cfaace07e7949bc0c46028904ff"],  # head -c 1G /dev/zero | md5sum
        ["large", str(GIB), "4", hashlib.md5(b"tail").hexdigest()]]


def test_operands_keep_their_order_and_names_stay_on_one_line(tree):
    make_tree(tree, {"b/d/tab\tand\nline": 1})
    assert [line[0] for line in sums("data/b/d/", "./data/a", "data/a")] == [
        "data/b/d/e", r"data/b/d/tab\tand\nline", "./data/a", "data/a"]


@pytest.mark.parametrize("options, names", [
    ([], "a b/d/e in out"),
    (["-L"], "a b/d/e in out to-dir/e"),
    (["-P"], "a b/d/e"),
])
def test_a_copy_has_the_sums_of_its_source(tree, options, names):
    make_tree(tree.parent, {"outside": 100})
    for name, text in {"in": "a", "out": "../outside", "to-dir": "b/d"}.items():
        (tree / name).symlink_to(text)
    os.mkfifo(tree / "fifo")
    options = [*options, "--exclude", "c", "--exclude", "empty"]
    run(DATASTAGE, "-r", *options, "data", "copy")
    lines = sums(*options, ".", cwd=tree)
    assert [line[0] for line in lines] == [f"./{name}" for name in names.split()]
    assert sums(".", *options, cwd="copy") == lines


def test_a_hard_linked_file_is_read_once(tree):
    for number in range(5):
        os.link(tree / "b/c", tree / f"name{number}")
    # A shell's counters include those of the children that it has waited for.
    out = run("sh", "-c", '"$0" --md5 data && cat /proc/$$/io', SUM).stdout
    assert out.count(hashlib.md5((tree / "b/c").read_bytes()).hexdigest()) == 6
    assert SIZES["b/c"] < int(re.search(r"rchar: (\d+)", out)[1]) < 2 * SIZES["b/c"]


def test_an_unreadable_entry_fails_the_run_but_spares_the_other_lines(tree):
    (tree / "broken").symlink_to("broken")
    result = run(SUM, "data", status=3)
    assert "broken" in result.stderr and len(result.stdout.splitlines()) == len(SIZES)
    assert "'gone': No such file" in run(SUM, "gone", status=3).stderr
    assert "SOURCE is missing" in run(SUM, status=2).stderr


def test_output_that_cannot_be_written_fails_the_run(tree):
    assert "No space left" in run("sh", "-c", '"$0" data >/dev/full', SUM, status=4).stderr
