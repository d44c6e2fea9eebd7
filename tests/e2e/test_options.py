"""Choosing what is staged, the other options, and what datastage prints."""

import os
import pty
import re
import shlex
import subprocess

import pytest
from harness import DATASTAGE, MIB, make_tree, run, snapshot, strace

FILES = ["a.txt", "b.tmp", "logs/c.txt", "logs/old/d.txt", "sub/logs", "sub/x/logs/e.tmp", "sub/my file"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_tree(tmp_path / "data", {name: 10 + number for number, name in enumerate(FILES)})


def assert_files(copy, source, names):
    def files(root):
        return {path: entry for path, entry in snapshot(root).items() if entry[0] == "-"}
    assert files(copy) == {name: files(source)[name] for name in names}


@pytest.mark.parametrize("globs, left_out", [
    (["*.tmp"], "b.tmp sub/x/logs/e.tmp"),
    (["*.tmp\r", " a.*"], "a.txt b.tmp sub/x/logs/e.tmp"),
    (["logs"], "logs/c.txt logs/old/d.txt sub/logs sub/x/logs/e.tmp"),
    (["logs/"], "logs/c.txt logs/old/d.txt sub/x/logs/e.tmp"),
    (["/logs"], "logs/c.txt logs/old/d.txt"),
    (["{source}/logs/old"], "logs/old/d.txt"),
    (["logs/**/*.txt"], "logs/c.txt logs/old/d.txt"),
    (["data", ""], ""),
])
def test_exclude(source, globs, left_out):
    run(DATASTAGE, "-r", *(word for glob in globs for word in ("--exclude", glob.format(source=source))),
        source, "copy")
    assert_files(source.with_name("copy"), source, set(FILES) - set(left_out.split()))


@pytest.mark.parametrize("path, hint", [
    ("~/x", "write $HOME"), ("n0:/local/x", "no HOST:"), ("me@n0:x", "no HOST:"), ("s3://bucket/x", "URL")])
def test_paths_meant_for_a_shell_or_rsync_create_nothing(source, path, hint):
    assert hint in run(DATASTAGE, "-r", source, path, status=2).stderr
    assert hint in run(DATASTAGE, "-r", path, "copy", status=3).stderr
    assert os.listdir() == ["data"]
    run(DATASTAGE, "-rT", source, f"./{path}")
    assert snapshot(path) == snapshot(source)


def test_likely_slips_get_a_warning(source):
    batch = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3", "SLURM_LOCALID": "0"}
    step = {**batch, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    assert "the job has 3 nodes" in run(DATASTAGE, "-r", source, "copy", env=batch).stderr
    assert run(DATASTAGE, "-r", source, "copy", env=step).stderr == ""
    assert "can enter" in run(DATASTAGE, "-r", "--dry-run", "--chmod", "644", source, "copy").stderr
    assert "'-b' needs a value" in run(DATASTAGE, "-r", source, "copy", "-b", status=2).stderr


def test_exclude_applies_to_the_operands_that_a_shell_expands(source):
    run(DATASTAGE, "-rt", "copy", "--exclude", "*.tmp", "--exclude", "logs", *source.iterdir())
    assert sorted(path for path in snapshot("copy") if ".datastage" not in path) == [
        ".", "a.txt", "sub", "sub/my file", "sub/x"]
    assert "files=0" in run(DATASTAGE, "-rt", "none", "--exclude", "*", *source.iterdir()).stdout


@pytest.mark.parametrize("text", [
    "a.txt\nlogs/old\nsub/my file\n",
    "\ufeffa.txt\r\n\r\n  logs/old/ \r\nsub/my file",
    "./a.txt\0./logs/old\0./sub/my file\0",
    "{source}/a.txt\nlogs//old/../old\nlogs/old/d.txt\nsub/my file\nsub/my file\n",
])
def test_files_from_takes_a_list_as_people_write_it(source, text):
    source.with_name("list").write_bytes(text.format(source=source).encode())
    run(DATASTAGE, "--files-from", "list", "data", "copy")
    assert_files(source.with_name("copy"), source, ["a.txt", "logs/old/d.txt", "sub/my file"])
    assert snapshot("copy")["logs"] == snapshot(source)["logs"]


def test_files_from_standard_input_with_exclude_and_through_a_link(source):
    (source / "latest").symlink_to("logs")
    run("sh", "-c", 'printf "latest/c.txt\\nb.tmp\\n" | "$0" --files-from - --exclude "*.tmp" data copy',
        DATASTAGE)
    assert sorted(snapshot("copy")) == [".", "latest", "latest/c.txt"]
    assert snapshot("copy/latest/c.txt") == snapshot(source / "logs/c.txt")


def test_files_from_lists_paths_that_pass_through_a_link(source):
    source.with_name("alias").symlink_to("data")
    run("bash", "-c", 'cd alias; find $PWD/ -name "*.txt" | "$0" --files-from - . ../copy', DATASTAGE)
    assert_files(source.with_name("copy"), source, ["a.txt", "logs/c.txt", "logs/old/d.txt"])


def test_glob_that_means_something_else_to_rsync(source):
    result = run(DATASTAGE, "-r", "--exclude", "logs/**.txt", "data", "copy", status=2)
    assert "'logs/**/*.txt'" in result.stderr


@pytest.mark.parametrize("mode", ["u+w", "g+rX", "go=", "a-x,u+X", "+x", "=r,u+wX", "o=u-w", "g=o+t,ug+s"])
def test_symbolic_chmod_is_as_chmod(source, mode):
    for name, bits in {"a.txt": 0o400, "b.tmp": 0o750, "logs/c.txt": 0o664, "logs": 0o500}.items():
        (source / name).chmod(bits)
    run(DATASTAGE, "-r", "--chmod", mode, "data", "copy", umask=0o027)
    run(DATASTAGE, "-r", "--verify", "--chmod", mode, "data", "copy", "-T", umask=0o027)
    run("chmod", "-R", mode, "data", umask=0o027, status=None)
    assert snapshot("copy") == snapshot("data")


def test_files_from_stands_in_for_the_sources(source, cluster):
    source.with_name("list").write_text(f"{source}/a.txt\n{source}/logs/old\n")
    cluster.run("--files-from", source.with_name("list"), "copy")
    cluster.assert_copies(source / "a.txt", "copy/a.txt")
    cluster.assert_copies(source / "logs/old", "copy/old")


@pytest.mark.parametrize("content, status, message", [
    (b"a.txt\ngone\nlogs/lost\n", 3, "2 entries cannot be read"),
    (b"a.txt/x\n", 3, "Not a directory"),
    (b"../list\n", 2, "lists '../list', which is outside 'data'"),
    (b"logs/./old/d.txt\n", 2, "does not cut a path at /./"),
    (b"\n \n", 2, "lists nothing"),
    ("a.txt\n".encode("utf-16"), 2, "UTF-16"),
])
def test_files_from_refuses_a_bad_list(source, content, status, message):
    source.with_name("list").write_bytes(content)
    assert message in run(DATASTAGE, "--files-from", "list", "data", "copy", status=status).stderr
    assert sorted(os.listdir()) == ["data", "list"]


def test_dry_run_lists_each_file_once_and_changes_nothing(source, cluster):
    *lines, done = cluster.run("-r", "--dry-run", source, "new/copy").stdout.splitlines()
    assert lines == sorted(f"{source}/{name} -> new/copy/{name} ({10 + number} bytes)"
                           for number, name in enumerate(FILES))
    assert done.startswith("DONE files=7 ") and done.endswith(" dry-run")
    assert not any(os.listdir(node) for node in cluster.nodes)


def test_verbose_names_what_is_copied_and_done_comes_last(source):
    def staged(*options):
        *lines, done = run(DATASTAGE, "-r", *options, "data", "copy").stdout.splitlines()
        assert re.match(r"DONE files=7 secs=\d+\.\d+ GB/s=\d+\.\d+ bytes=91 moved=\d+ nodes=1 lanes=1", done)
        return lines

    every_file = sorted(f"STAGE copy/{name} bytes={10 + number}" for number, name in enumerate(FILES))
    assert staged("-v") == every_file
    assert staged("-v") == []
    assert staged("-vf") == every_file
    assert staged("-f") == []


def test_quiet_hides_warnings_but_not_errors(source):
    os.mkfifo(source / "fifo")
    result = run(DATASTAGE, "-rq", "data", "copy")
    assert result.stderr == "" and result.stdout.startswith("DONE ")
    assert "'gone\\x1b'" in run(DATASTAGE, "-q", "gone\x1b", "copy", status=3).stderr


def test_progress_is_redrawn_on_a_terminal_and_sparse_in_a_log(source):
    large = make_tree(source, {"large": 6 * MIB}) / "large"
    slowly = [*strace(os.devnull, large, "pread64", "delay_enter=250ms"), DATASTAGE, "-n1", "-b256K", large]
    terminal, its_end = pty.openpty()
    runs = [subprocess.Popen([*slowly, *words], stdout=subprocess.DEVNULL, stderr=stderr)
            for words, stderr in [(["a"], its_end), (["b"], subprocess.PIPE), (["-q", "c"], subprocess.PIPE)]]
    _, log, quiet = (process.communicate(timeout=90)[1] for process in runs)
    assert [process.returncode for process in runs] == [0, 0, 0]

    line = rb"datastage: [\d.]+ [KM]iB of 6\.0 MiB \(\d+%\)(, [\d.]+ [KM]iB/s, 0:\d\d left)?"
    assert re.fullmatch(rb"(\r\x1b\[K%s){3,}\r\x1b\[K" % line, os.read(terminal, MIB))
    assert re.fullmatch(rb"(%s\n){1,3}" % line, log) and b" left" in log
    assert quiet == b""


@pytest.mark.parametrize("options", [
    "-b 1", "-b8m -n1", "--buffer-size=1.5MiB --memory 2M", "-b 1G --memory '1.5 GB' --num-threads 200"])
def test_buffer_and_thread_settings_do_not_change_the_copy(source, options):
    make_tree(source, {"large": 5 * MIB + 1, "medium": MIB})
    run(DATASTAGE, "-r", *shlex.split(options), "data", "copy")
    assert snapshot("copy") == snapshot(source)


@pytest.mark.parametrize("options, message", [
    ("--recursve", "'--recursve'"),
    ("--rec", "'--rec'"),
    ("--r", "'--r'"),
    ("-a", "'-a'"),
    ("--=x", "'--=x'"),
    ("--force=yes", "--force"),
    ("--exclude", "--exclude"),
    ("-b 8X", "--buffer-size takes a size from 1 B to 1.0 GiB, written like 8M or 1.5G, not '8X'"),
    ("-b 0", "not '0'"),
    ("-b -1", "not '-1'"),
    ("--memory 512", "--memory takes a size from 2.0 MiB"),
    ("-n 0", "--num-threads takes a whole number from 1"),
    ("-n many", "not 'many'"),
    ("--chmod u+q", "an octal mode"),
    ("--dryrun", "did you mean --dry-run?"),
    ("--Verfy", "did you mean --verify?"),
    ("--threads=4", "did you mean --num-threads?"),
    ("-exclude x", "did you mean --exclude?"),
    ("--exclude --dry-run", "'--exclude' needs a value before '--dry-run'"),
    ("--chmod 888", "an octal mode"),
    ("--chmod 17777", "an octal mode"),
    ("--timeout 5m", "a number of seconds"),
    ("--bind maybe", "--bind takes auto|off"),
    ("--dry-run --verify", "exclude each other"),
    ("--files-from gone", "'gone': No such file"),
])
def test_a_mistyped_option_is_named(source, options, message):
    result = run(DATASTAGE, "-r", "data", "copy", *options.split(), status=2)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert os.listdir() == ["data"]


def test_a_mistake_is_reported_once_by_a_whole_job(source, cluster):
    assert cluster.run("-r", "-b", "8X", source, "copy", status=2).stderr.count("--buffer-size takes") == 1


def test_help_and_version():
    assert "Usage: datastage [OPTION]... [-T] SOURCE DEST" in run(DATASTAGE, "--help").stdout
    assert re.fullmatch(r"datastage \d+\.\d+\.\d+\n", run(DATASTAGE, "--version").stdout)
