"""A run ends, and with a status that says the right thing, whatever its output and its limits are."""

import os
import re
import subprocess

import pytest
from faults import Run, assert_staged, assert_untouched, stage
from harness import BUILD, DATASTAGE, KIB, MIB, Cluster, finish, make_tree, run, snapshot
from users import ALICE, IS_ROOT, public_site

not_sanitized = pytest.mark.skipif(BUILD.name.endswith("san"),
                                   reason="a sanitizer needs terabytes of addresses")


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", {"large": 3 * MIB, **{f"dir/{n:0200}": 1 for n in range(400)}})


def under(limit, *args, status=0):
    return run("bash", "-c", f'ulimit {limit} && exec "$@"', "-", DATASTAGE, *args, status=status)


@pytest.mark.parametrize("option", ["-v", "--dry-run"])
def test_pipe_that_nobody_reads(source, tmp_path, option):
    argv = [DATASTAGE, "-r", option, "--timeout", "1", source, tmp_path / "copy"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.wait(30) == 5
        assert "cannot write to 'standard output' within 1 s" in process.stderr.read()


def test_report_that_cannot_be_opened(source, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    result = run(DATASTAGE, "-r", "--timeout", 1, "--report", tmp_path / "pipe", source, tmp_path / "copy",
                 status=5)
    assert f"cannot create '{tmp_path}/pipe' within 1 s" in result.stderr and "DONE" not in result.stdout


@pytest.mark.parametrize("option", ["--dry-run", "-q", "--help"])
def test_output_that_cannot_be_written(source, tmp_path, option):
    result = run("sh", "-c", '"$@" >/dev/full', "-", DATASTAGE, "-r", option, source, tmp_path / "copy",
                 status=2)
    assert "cannot write to 'standard output': No space left" in result.stderr


def test_second_run_waits_while_the_first_makes_progress(solo, source):
    holder = Run(solo, source, "-n", "1", rules=[f"call=pread path={source} times=30 do=delay value=100"])
    holder.wait_for("delay")
    assert stage(solo, source, "--timeout", "1").source_bytes() == 0
    holder.finish()
    assert_staged(solo, source)


@pytest.mark.skipif(not IS_ROOT, reason="needs a user who has no other processes")
@pytest.mark.parametrize("limit, ranks, status", [(64, 1, 0), (10, 1, 0), (3, 1, 2), (256, 8, 0)])
@not_sanitized
def test_few_processes(limit, ranks, status):
    account = ALICE._replace(uid=64900)
    with public_site() as site:
        source = make_tree(site.root / "source", {f"d{n % 40}/{n}": 10 * KIB for n in range(2000)})
        cluster = Cluster(site.scratch("nodes"), ranks=(ranks,))
        account.own(cluster.nodes[0])
        (site.tools / "datastage").rename(site.tools / "real")
        wrapper = f'#!/bin/bash\nulimit -u {limit}\nexec {site.tools}/real "$@"\n'
        (site.tools / "datastage").write_text(wrapper)
        (site.tools / "datastage").chmod(0o755)
        process = site.start(account, "-rT", source, "data", cluster=cluster if ranks > 1 else None,
                             cwd=cluster.nodes[0])
        errors = finish(process, status).stderr
        if status == 0:
            cluster.assert_copies(source, "data")
        else:
            assert "ulimit -u" in errors


@not_sanitized
def test_little_address_space(source, tmp_path):
    make_tree(source, {"larger": 64 * MIB})
    for options in ([], ["--verify"]):
        under("-v 1000000", *options, "-rT", source, tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == snapshot(source)


@pytest.mark.parametrize("limit, message", [("-n 32", "ulimit -n"), ("-f 1000", "ulimit -f")])
def test_limit_that_no_node_could_meet(source, tmp_path, limit, message):
    assert message in under(limit, "-r", source, tmp_path / "copy", status=2).stderr


def test_deep_tree_with_few_open_files(tmp_path):
    deep = "d/" * 600
    for seed, name in enumerate(["old", "new", "newer"]):
        run("rm", "-rf", tmp_path / "source")
        run("mkdir", "-p", tmp_path / "source" / deep)
        make_tree(tmp_path / "source", {deep + name: 10, deep + "same": 10}, seed)
        under("-n 128", "--delete", "-rT", tmp_path / "source", tmp_path / "copy")
        assert snapshot(tmp_path / "copy") == snapshot(tmp_path / "source")
    run("rm", "-rf", tmp_path / "source", tmp_path / "copy")


def test_verify_opens_each_directory_a_bounded_number_of_times(solo, tmp_path):
    depth = 800
    run("mkdir", "-p", tmp_path / "source" / ("d/" * depth))
    stage(solo, tmp_path / "source")
    opens = stage(solo, tmp_path / "source", "--verify",
                  rules=["call=openat path=/data do=log"]).events("log")
    run("rm", "-rf", tmp_path / "source", solo.root)
    assert depth < len(opens) < 40 * depth


def test_glob_with_many_wildcards_on_a_deep_tree(tmp_path):
    source = make_tree(tmp_path / "source", {"a/" * 60 + name: 1 for name in "bc"})
    run(DATASTAGE, "-r", "--exclude", "**/a/" * 12 + "b", source, tmp_path / "copy")
    assert os.listdir(tmp_path / "copy" / ("a/" * 60)) == ["c"]


def test_dry_run_says_what_would_move_and_whether_it_fits(solo, source):
    full = [f"call=fstatfs do=free-bytes value={MIB}"]
    refused = stage(solo, source, "--dry-run", rules=full, status=4)
    assert "would move 3.0 MiB of 3.0 MiB" in refused.stderr and "not enough space" in refused.error()
    assert_untouched(solo)
    stage(solo, source)
    make_tree(source, {"new": 1000})
    fitting = stage(solo, source, "--dry-run", rules=full)
    assert fitting.moved() == 1000 and re.search("would move 1000 B.*\n.*fits on every node", fitting.stderr)


def test_file_that_proves_to_differ_is_checked_for_room_then(solo, source):
    stage(solo, source)
    full = [f"call=fstatfs do=free-bytes value={MIB}"]
    (source / "large").touch()
    assert stage(solo, source, rules=full).moved() == 0
    make_tree(source, {"large": 3 * MIB}, seed=2)
    assert "no room for 'data/large'" in stage(solo, source, rules=full, status=4).error()
