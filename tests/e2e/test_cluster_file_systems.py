"""What Lustre, NFS, ZFS, dfuse and older kernels do differently, as far as the fault shim can show it."""

import fcntl
import os
import signal
from pathlib import Path

import pytest
from faults import Run, assert_staged, assert_unpublished, stage, wait_until
from harness import KIB, MIB, make_tree


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "source", {"large": 3 * MIB + 5, "larger": 5 * MIB + 4097, "small": 100,
                                           "empty": 0})


def mounted_as(source, file_system, options="rw"):
    """A rule under which `source` is a mount of that type."""
    table = source.parent / "mounts"
    table.write_text(f"{Path('/proc/self/mounts').read_text()}server {source} {file_system} {options} 0 0\n")
    return f"call=setmntent do=redirect value={table}"


def evict(source):
    """A source that is cached whole is not read directly."""
    for path in source.iterdir():
        with path.open() as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def calls(run, name):
    return [event for event in run.events("log") if event.call == name]


def striped_with_zeros(tmp_path):
    """Data that compresses well, with every other page zero."""
    return make_tree(tmp_path / "source", {"file": (b"x" * 4096 + bytes(4096)) * 512})


def test_compressed_file_is_reserved_and_written_in_large_pieces(solo, tmp_path):
    source = striped_with_zeros(tmp_path)
    run = stage(solo, source, rules=[f"call=fstat,fstatat path={source}/file do=blocks value=2048",
                                     "call=fstatfs do=ext4", "call=fallocate,pwrite path=tree/file do=log"])
    assert_staged(solo, source)
    assert len(calls(run, "fallocate")) == 1 and len(calls(run, "pwrite")) <= 16


def test_short_runs_of_zeros_do_not_split_the_writes_of_a_sparse_file(solo, tmp_path):
    source = striped_with_zeros(tmp_path)
    os.truncate(source / "file", 64 * MIB)
    run = stage(solo, source, rules=["call=pwrite path=tree/file do=log"])
    assert_staged(solo, source)
    assert len(calls(run, "pwrite")) <= 16
    assert (solo.nodes[0] / "data/file").stat().st_blocks * 512 < 5 * MIB


def test_zeros_stay_holes_where_the_source_cannot_report_them(solo, tmp_path):
    source = make_tree(tmp_path / "source", {"file": 100 * KIB})
    os.truncate(source / "file", 16 * MIB)
    assert stage(solo, source, rules=[f"call=lseek path={source} do=EINVAL"]).events("EINVAL")
    assert_staged(solo, source)
    assert (solo.nodes[0] / "data/file").stat().st_blocks * 512 < MIB


def test_files_on_tape_are_recalled_only_to_be_copied(solo, source):
    lustre = [mounted_as(source, "lustre"), f"call=lseek,pread,preadv path={source} do=recall"]
    released = [*lustre, f"call=fstat,fstatat path={source}/ do=blocks value=1"]
    assert not stage(solo, source, "--dry-run", rules=released).events("recall")
    assert stage(solo, source, rules=lustre).events("recall")
    assert not stage(solo, source, rules=released).events("recall")
    assert_staged(solo, source)


def test_file_on_tape_is_not_taken_for_a_hole(solo, source):
    stage(solo, source, rules=[mounted_as(source, "nfs4"), f"call=lseek path={source} do=ENXIO",
                               f"call=fstat,fstatat path={source}/ do=blocks value=0"])
    assert_staged(solo, source)


def test_reads_stay_direct_on_pages_of_64_kib(solo, source):
    evict(source)
    rules = ["call=pread,pwrite direct=1 do=align value=65536", "call=pread,pwrite path=/large do=log"]
    run = stage(solo, source, rules=rules, env={"FAULTS_PAGE_BYTES": "65536"})
    assert_staged(solo, source)
    assert len(run.events("align")) == len(run.events("log")) > 0


@pytest.mark.parametrize("refusal", [None, "EAGAIN", "EINVAL"])
def test_old_ext4_gets_its_writes_submitted(solo, source, refusal):
    rules = ["call=uname do=old", "call=fstatfs do=ext4", "call=io_submit,pwrite path=tree/large do=log"]
    run = stage(solo, source, rules=[*rules, *([f"call=io_submit do={refusal}"] if refusal else [])])
    assert_staged(solo, source)
    assert sum(event.bytes for event in calls(run, "io_submit")) > 8 * MIB
    assert len(calls(run, "pwrite")) == (len(calls(run, "io_submit")) if refusal else 0)


def test_reads_wait_for_a_lock_as_cp_does(solo, source):
    assert stage(solo, source, rules=[f"call=pread path={source} do=busy"]).events("busy")
    assert_staged(solo, source)


def test_opening_waits_for_a_lease_as_cp_does(solo, source):
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with (source / "small").open("r+") as held:
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        run = Run(solo, source, rules=[f"call=openat path={source}/small do=log"])
        wait_until(lambda: len(run.events("log")) > 1 or run.process.poll() is not None)
    signal.signal(signal.SIGIO, previous)
    run.finish()
    assert_staged(solo, source)


@pytest.mark.parametrize("lookups", ["do=count", "do=ENOSYS", "do=EAGAIN"],
                         ids=["names cached", "before Linux 5.12", "directory expired"])
def test_cached_attributes_neither_fail_a_run_nor_hide_a_change(solo, source, lookups):
    rules = [mounted_as(source, "nfs"), f"call=fstat,fstatat path={source}/ do=stale",
             f"call=openat2 {lookups}"]
    stage(solo, source, rules=rules)
    assert_staged(solo, source)
    make_tree(source, {"small": 100}, seed=2)
    assert stage(solo, source, rules=rules).files_read() == {"small"}
    assert_staged(solo, source)


def test_nocto_mount_is_asked_for_attributes_before_its_pages_are_read(solo, source):
    rules = [mounted_as(source, "nfs", "rw,nocto"), f"call=fstat,pread path={source}/small do=log"]
    assert [event.call for event in stage(solo, source, rules=rules).events("log")][:2] == ["fstat", "pread"]
    assert_staged(solo, source)


def test_change_that_dfuse_shows_a_second_late_is_found(solo, source):
    rules = [mounted_as(source, "fuse.daos"), f"call=fstatat path={source}/small after=1 do=newer"]
    assert f"'{source}/small' changed" in stage(solo, source, rules=rules, status=3).error()
    assert_unpublished(solo)
