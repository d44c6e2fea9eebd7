"""--evict, holds, and --delete where two versions do not fit together. A disk takes two models."""

import mmap
import os
import re
import shutil
from contextlib import ExitStack

import pytest
from cache_site import MODEL, Cache, held, small_disks
from faults import Solo, flip_byte
from harness import KIB, MIB, Cluster, make_tree, run, snapshot

KILL = "do=signal-job value=9"


@pytest.fixture
def make_cache(tmp_path):
    with ExitStack() as stack:
        def make(*staged, ranks=None, size=10 * MIB, **limits):
            cluster = Cluster(tmp_path / "nodes", ranks) if ranks else Solo(tmp_path / "nodes")
            stack.enter_context(small_disks(cluster.nodes, size, **limits))
            cache = Cache(cluster, tmp_path)
            for name in staged:
                cache.stage(name)
            return cache
        yield make


def test_least_recently_used_copy_goes_on_each_node(make_cache):
    cache = make_cache("a", "b", "a", ranks=(2, 2))
    assert "would evict 'b'" in cache.stage("c", "--evict", "--dry-run").stderr
    cache.assert_has("a", "b")
    said = cache.stage("c", "--evict", "-q").stderr
    assert re.fullmatch(r"datastage: evicted 'b' \(4\.0 MiB, last used [-0-9]+ [:0-9]+\) on n\[0-1\]\n", said)
    cache.assert_has("a", "c")


def test_message_gives_need_free_room_and_shortfall(make_cache):
    cache = make_cache("a", size=7 * MIB)
    error = cache.stage("b", status=4).error()
    assert "it needs 4.0 MiB and 3.0 MiB is free, which is 1.0 MiB too little" in error
    cache.assert_has("a")


def test_no_node_evicts_unless_the_copy_then_fits_on_all(make_cache):
    cache = make_cache("a", "b", ranks=(1, 1))
    with held(cache.nodes[1] / "a"), held(cache.nodes[1] / "b"):
        error = cache.stage("c", "--evict", status=4).error()
    assert "error on n1" in error and f"'a' is in use by process {os.getpid()} (" in error
    cache.assert_has("a", "b")


@pytest.mark.parametrize("count, fits", [(1200, True), (3000, False)])
def test_many_small_files_evict_only_once_their_size_is_known(make_cache, count, fits):
    cache = make_cache("a", "b")
    cache.source("many", {f"{number % 30}/{number}": 4 * KIB for number in range(count)})
    result = cache.stage("many", "--evict", status=0 if fits else 4)
    assert fits or "evicting would free only 8.0 MiB" in result.error()
    cache.cluster.assert_copies(cache.source("b"), "b")
    assert (cache.node / "a").exists() != fits
    assert not fits or snapshot(cache.node / "many") == snapshot(cache.source("many"))


def test_inodes_are_made_free_too(make_cache):
    cache = make_cache(inodes=200)
    for name in "ab":
        cache.source(name, {str(number): 0 for number in range(110)})
        cache.stage(name, "--evict")
    cache.assert_has("b")


@pytest.mark.parametrize("action", ["--evict", "--remove"])
def test_disk_that_has_no_room_even_for_a_link(make_cache, action):
    cache = make_cache(inodes=100)
    cache.source("a", {str(number): 0 for number in range(50)})
    cache.stage("a")
    run("sh", "-c", "i=0; while true >filler$i; do i=$((i + 1)); done", cwd=cache.node, status=None)
    cache.stage("b", status=4)
    if action == "--remove":
        cache.run("--remove", "a")
    cache.stage("b", *["--evict"] * (action == "--evict"))
    assert not (cache.node / "a").exists()
    cache.cluster.assert_copies(cache.source("b"), "b")


def test_edited_and_foreign_files_stay_and_the_command_keeps_its_meaning(make_cache):
    cache = make_cache()
    cache.run("-r", cache.source("a"), "a")
    cache.stage("b")
    make_tree(cache.node, {"a/sub/notes": b"mine", "own/file": b"mine"})
    flip_byte(cache.node / "a/sub/config")
    before = {path: (cache.node / path).read_bytes() for path in ("a/sub/notes", "a/sub/config", "own/file")}
    cache.stage("c", "--evict")
    assert set(snapshot(cache.node / "a")) == {".", "sub", "sub/notes", "sub/config"}
    assert before == {path: (cache.node / path).read_bytes() for path in before}
    cache.run("-r", "--evict", cache.source("a"), "a")
    assert (cache.node / "a/weights-1").read_bytes() == (cache.source("a") / "weights-1").read_bytes()


def test_room_that_would_not_come_free_is_not_counted(make_cache):
    cache = make_cache("a", "b")
    for name in "ab":
        flip_byte(cache.node / name / "weights-1")
        os.link(cache.node / name / "sub/weights-2", cache.node / f"link-{name}")
    before = cache.trees()
    cache.stage("c", "--evict", status=4)
    assert cache.trees() == before


def test_abandoned_work_is_evicted(make_cache):
    cache = make_cache()
    cache.stage("a", rules=[f"call=renameat path=/pending/ {KILL}"], status=-9)
    cache.stage("b")
    assert "evicted the unfinished copy 'a'" in cache.stage("c", "--evict").stderr
    cache.assert_has("b", "c")


def test_source_of_the_run_is_not_evicted(make_cache):
    cache = make_cache("a", "b", ranks=(1, 1))
    cache.run("--evict", "--from", "n0", "-rT", "a", "c")
    assert sorted(path.name for path in cache.node.glob("[a-z]")) == ["a", "c"]
    cache.cluster.assert_copies(cache.source("a"), "c")


def test_original_is_not_evicted_by_another_job(make_cache):
    cache = make_cache("a", "b")
    sending = cache.start("--from", "n0", "-rT", "a", "a", rules=["call=getdents64 path=n0/a do=wait"])
    sending.wait_for("wait")
    with held(cache.node / "b"):
        assert "'a' is in use by process" in cache.stage("c", "--evict", status=4).error()
    sending.go_on().finish()
    cache.assert_has("a", "b")


@pytest.mark.parametrize("use", ["open", "map"])
def test_copy_with_an_open_file_is_not_evicted(make_cache, use):
    cache = make_cache("a", "b")
    with ExitStack() as stack:
        file = stack.enter_context((cache.node / "a/weights-1").open("rb"))
        if use == "map":
            stack.enter_context(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            for descriptor in os.listdir("/proc/self/fd"):  # mmap keeps a duplicate.
                if os.path.realpath(f"/proc/self/fd/{descriptor}") == file.name:
                    os.dup2(stack.enter_context(open(os.devnull)).fileno(), int(descriptor))
        cache.stage("c", "--evict")
    cache.assert_has("a", "c")


def test_slurm_job_holds_its_copies_until_it_ends(make_cache):
    cache = make_cache("a")
    cache.running(7, 8)
    cache.stage("a", job=7)
    cache.stage("b", job=8)
    assert not (cache.root / "asked").exists()
    error = cache.stage("c", "--evict", job=8, status=4).error()
    assert "'a' is in use by Slurm job 7; 'b' is in use by Slurm job 8" in error
    (cache.root / "queue").unlink()
    assert "Slurm job 7 (unless it has ended: cat: " in cache.stage("c", "--evict", job=8, status=4).error()
    cache.running(8)
    cache.stage("c", "--evict", job=8)
    cache.assert_has("b", "c")
    cache.stage("b", "--no-hold", job=8)
    cache.stage("a", "--evict", job=8)
    cache.assert_has("a", "c")


def test_hold_covers_each_of_several_sources(make_cache):
    cache = make_cache("a")
    cache.running(7)
    cache.run("-r", "-t", ".", cache.source("a"), cache.source("b"), job=7)
    before = cache.trees()
    assert "Slurm job 7" in cache.stage("c", "--evict", status=4).error()
    assert cache.trees() == before
    cache.running()
    cache.stage("c", "--evict")
    cache.cluster.assert_copies(cache.source("c"), "c")


def test_room_that_another_run_is_about_to_fill_is_not_free(make_cache):
    cache = make_cache("a", "b")
    first = cache.start("-rT", "--evict", cache.source("c"), "c", rules=["call=mkdirat path=partial do=wait"])
    first.wait_for("wait")
    cache.stage("d", "--evict")
    with held(cache.node / "d"):
        assert "other runs are about to write 4.0 MiB" in cache.stage("e", "--evict", status=4).error()
    first.go_on().finish()
    cache.assert_has("c", "d")


def test_run_waits_for_an_eviction_only_while_that_makes_progress(make_cache):
    cache = make_cache("a", "b")
    first = cache.start("-rT", "--evict", cache.source("c"), "c", rules=["call=unlinkat path=n0/a/ do=wait"])
    first.wait_for("wait")
    second = cache.start("-rT", "--evict", cache.source("d"), "d")
    assert "has made no progress for 1 s" in cache.stage("e", "--evict", "--timeout=1", status=5).error()
    first.go_on().finish()
    second.finish()
    cache.assert_has("c", "d")


@pytest.mark.parametrize("path, calls", [("n0/a/", 1), ("n0/a/", 3), (".a.datastage/partial", 1)])
def test_half_evicted_copy_is_not_taken_for_whole(make_cache, path, calls):
    cache = make_cache("a", "b")
    cache.stage("c", "--evict", "-n1", rules=[f"call=unlinkat path={path} after={calls} {KILL}"], status=-9)
    assert {copy["path"]: copy["state"] for copy in cache.status()} == {"./a": "incomplete", "./b": "whole"}
    assert cache.stage("a").moved() > 0
    cache.cluster.assert_copies(cache.source("a"), "a")


OTHER_SIZES = {name: size + 1 for name, size in MODEL.items()}


@pytest.mark.parametrize("files, ranks", [(MODEL, (2, 2)), (OTHER_SIZES, None)], ids=["same sizes", "others"])
def test_delete_replaces_a_copy_that_fills_the_disk(make_cache, files, ranks):
    cache = make_cache("a", ranks=ranks, size=5 * MIB)
    cache.source("b", files)
    cache.stage("b", to="a", status=4)
    cache.cluster.assert_copies(cache.source("a"), "a")
    assert "removing the old version of 'a' first" in cache.stage("b", "--delete", "-q", to="a").stderr
    cache.cluster.assert_copies(cache.source("b"), "a")
    assert cache.stage("b", "--delete", to="a").moved() == 0


def test_failed_replacement_loses_only_the_old_version(make_cache):
    cache = make_cache("a", size=5 * MIB)
    (cache.node / "a/sub/config").write_bytes(b"edited")
    cache.stage("b", "--delete", to="a", rules=["call=pread path=models/b do=EIO"], status=3)
    assert set(snapshot(cache.node / "a")) == {".", "sub", "sub/config"}
    assert (cache.node / "a/sub/config").read_bytes() == b"edited"
    assert [copy["state"] for copy in cache.status()] == ["incomplete"]


def test_old_version_stays_where_both_fit_and_goes_before_other_copies(make_cache):
    cache = make_cache("a")
    cache.stage("c", "--delete", to="a", rules=["call=pread path=models/c do=EIO"], status=3)
    cache.cluster.assert_copies(cache.source("a"), "a")
    cache.stage("b")
    cache.stage("c", "--delete", "--evict", to="a")
    cache.cluster.assert_copies(cache.source("b"), "b")
    assert "evicted 'b'" in cache.stage("a", "--evict").stderr
    cache.assert_has("a")


@pytest.mark.parametrize("files", [MODEL, OTHER_SIZES, {"other": 10}], ids=["same sizes", "others", "gone"])
def test_copy_in_use_is_not_replaced(tmp_path, files):
    cache = Cache(Solo(tmp_path / "nodes"), tmp_path)
    cache.source("b", files)
    cache.running(7, 8)
    cache.stage("a", job=7)
    error = cache.stage("b", "--delete", to="a", job=8, status=2).error()
    assert "'a', which is in use by Slurm job 7;" in error
    cache.cluster.assert_copies(cache.source("a"), "a")
    cache.stage("b", "--delete", to="a", job=7)
    cache.cluster.assert_copies(cache.source("b"), "a")


def test_copy_in_use_can_be_shared_and_completed(tmp_path):
    cache = Cache(Solo(tmp_path / "nodes"), tmp_path)
    cache.stage("a")
    shutil.copytree(cache.source("a"), tmp_path / "models/equal")
    (cache.node / "a/weights-1").unlink()
    with held(cache.node / "a"):
        cache.stage("equal", "--delete", to="a")
        assert f"in use by process {os.getpid()} (" in cache.stage("b", to="a", status=2).error()
    cache.assert_has("a")


def test_holds_of_ended_jobs_do_not_pile_up(tmp_path):
    cache = Cache(Solo(tmp_path / "nodes"), tmp_path)
    cache.source("a", {"file": 1})
    cache.running(5)
    for job in range(1, 34):
        cache.stage("a", job=job)
    assert sorted(os.listdir(cache.node / ".a.datastage/holds")) == ["33", "5"]
    assert (tmp_path / "asked").read_text() == "\n"


def test_without_squeue_a_job_lasts_as_long_as_its_processes(tmp_path):
    cache = Cache(Solo(tmp_path / "nodes"), tmp_path)
    job = 4_000_000 + os.getpid()
    cache.stage("a", job=job)
    waiting = cache.start("-rT", cache.source("b"), "b", job=job, rules=["call=mkdirat do=wait"])
    waiting.wait_for("wait")
    assert cache.status("a", env={"PATH": "/nowhere"})[0]["used_by"] == [f"Slurm job {job}"]
    waiting.go_on().finish()
    assert cache.status("a", env={"PATH": "/nowhere"})[0]["used_by"] == []


def test_copy_whose_run_was_killed_while_it_cleaned_up_is_evicted(make_cache):
    cache = make_cache()
    cache.stage("a", rules=[f"call=unlinkat path=/pending/0 after=2 {KILL}"], status=-9)
    for name in "bc":
        cache.stage(name, "--evict")
    cache.assert_has("b", "c")


def test_copy_around_the_destination_is_not_beside_it(make_cache):
    cache = make_cache("a", size=7 * MIB)
    assert "there is no copy to evict" in cache.stage("b", "--evict", to="a/inner", status=4).error()
    assert snapshot(cache.node / "a", attributes=False) == snapshot(cache.source("a"), attributes=False)


def test_room_is_made_for_mending_an_edited_file(make_cache):
    cache = make_cache("a", "b", size=9 * MIB)
    flip_byte(cache.node / "b/weights-1")
    cache.stage("b", "--evict")
    cache.assert_has("b")
