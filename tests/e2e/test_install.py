"""make install, uninstall and dist, the set-up script, and the manual pages and completion."""

import re
import shutil
import tarfile

import pytest
from harness import BIN, BUILD, TESTS, make_tree, run

ROOT = TESTS.parent
PROGRAMS = sorted(path.name for path in BIN.iterdir())


def make(*words, build=BUILD, cwd=ROOT):
    """Never compiles: the programs count as up to date."""
    return run("make", "--assume-old=all", f"BUILD={build}", *words, cwd=cwd, env={"MAKEFLAGS": ""})


def files_below(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation from the source archive, which is then deleted."""
    work = tmp_path_factory.mktemp("install")
    make("dist", build=work)
    with tarfile.open(next(work.glob("datastage-*.tar.gz"))) as archive:
        archive.extractall(work / "source")
    make("install", f"PREFIX={work}/my tools", cwd=next((work / "source").iterdir()))
    shutil.rmtree(work / "source")
    return work / "my tools"


def options_in_help(program):
    return set(re.findall(r"^ {2,6}(?:-\w, )*(--[\w-]+)", run(BIN / program, "--help").stdout, re.M))


def test_installed_program_stages(prefix, cluster, tmp_path):
    source = make_tree(tmp_path / "data", {"a": 70_000, "b/c": 5})
    run(*cluster.launcher(), prefix / "bin/datastage", "-r", source, "copy")
    cluster.assert_copies(source, "copy")


def test_uninstall_removes_what_install_put_under_destdir(tmp_path):
    make_tree(tmp_path, {"opt/bin/other": 1})
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt")
    assert {"opt/bin/bindpcie", "opt/share/doc/datastage/slurm/selftest.sbatch"} < files_below(tmp_path)
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt")
    assert files_below(tmp_path) == {"opt/bin/other"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_archive_holds_every_tracked_file(tmp_path):
    make("dist", build=tmp_path)
    release = run(BIN / "datastage", "--version").stdout.strip().replace(" ", "-")
    with tarfile.open(tmp_path / f"{release}.tar.gz") as archive:
        packed = set(archive.getnames())
    assert {f"{release}/{name}" for name in run("git", "ls-files", cwd=ROOT).stdout.splitlines()} <= packed
    assert f"## {release.partition('-')[2]}" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
@pytest.mark.parametrize("program", PROGRAMS)
def test_man_page_says_all_that_help_does(prefix, program):
    source = prefix / f"share/man/man1/{program}.1"
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=900n", source)
    assert page.stderr == ""
    words = set(run(BIN / program, "--help").stdout.split()) - {"Usage:", "or:", "Options:"}
    assert words <= set(page.stdout.split())


def complete(prefix, *words):
    """What bash offers for the last word, given the line cut up as bash cuts it."""
    script = """. "$0/share/bash-completion/completions/$1"; compopt() { :; }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "_$1" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    return run("bash", "-c", script, prefix, *words).stdout.split()


@pytest.mark.parametrize("program", PROGRAMS)
def test_completion_offers_every_option(prefix, program):
    assert set(complete(prefix, program, "-")) == options_in_help(program) > {"--help"}


def test_completion_offers_values(prefix):
    assert complete(prefix, "datastage", "--bind", "") == ["auto", "off"]
    assert complete(prefix, "datastage", "--bind", "=", "o") == ["off"]
    assert complete(prefix, "datastage", "--exclude", "-") == []
    assert complete(prefix, "bindpcie", "--mem", "") == ["node", "off"]


def test_setup_names_only_what_is_missing(tmp_path):
    """apt-get and sudo are stand-ins, so this installs nothing."""
    make_tree(tmp_path, {"packages": b"a has-it <vector>\na lacks-header <no/such.h>\na lacks-tool no-such\n"
                                     b"b other-role no-such\n",
                         "apt-get": b'#!/bin/sh\necho apt-get "$@"\n', "sudo": b"#!/bin/sh\nexit 1\n"})
    for tool in ("apt-get", "sudo"):
        (tmp_path / tool).chmod(0o755)
    setup = shutil.copy(ROOT / "make/setup", tmp_path)
    result = run("bash", "-c", f'PATH={tmp_path}:$PATH {setup} a', status=None)
    said = result.stdout + result.stderr
    assert "lacks-header" in said and "lacks-tool" in said
    assert "has-it" not in said and "other-role" not in said
    assert (result.returncode == 0) == ("apt-get install" in result.stdout)
