"""daos:// sources, against the stand-in for the client libraries."""

import ctypes.util
import errno
import os
import resource
from collections import Counter

import pytest
from harness import BIN, BUILD, DATASTAGE, MIB, Cluster, make_tree, on_testbed, run, snapshot, standin

UNIT_TESTS = BUILD / "tests" / "unit-tests"
URI = "daos://tank/data"
DER_UNREACH, DER_BUSY, DER_HG, DER_AGENT_COMM = -1006, -1012, -1020, -2034
UNREACHABLE = "Unreachable node (DER_UNREACH)"


class Daos:
    """A stand-in DAOS system with the container URI, whose content is the folder `mount`."""

    def __init__(self, root):
        self.root = root
        self.mount = root / "tank" / "data"
        self.mount.mkdir(parents=True)
        self.log = root / "log"

    def env(self, **settings):
        """Starts a new log. tests/standins/dfs.cpp explains the settings."""
        self.log.write_text("")
        settings = {"root": self.root, "log": self.log, **settings}
        folders = [standin("dfs").parent, *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        return {"LD_LIBRARY_PATH": ":".join(map(str, folders)),
                **{f"DFS_STANDIN_{name.upper()}": str(value) for name, value in settings.items()}}

    def events(self):
        return Counter(line.partition(" ")[2] for line in self.log.read_text(errors="replace").splitlines())

    def bytes_read(self):
        return sum(int(event[5:]) * count for event, count in self.events().items() if event[:5] == "read ")


@pytest.fixture
def daos(tmp_path):
    return Daos(tmp_path / "daos")


@pytest.fixture
def dataset(daos):
    """The folder behind URI/train."""
    files = {"big": 9 * MIB + 1, "empty": 0, "hollow": None, "deep/er/odd\nname": 70000}
    root = make_tree(daos.mount / "train", {**files, **{f"many/{index}": index for index in range(200)}})
    (root / "deep" / "link").symlink_to("../big")
    (root / "big").chmod(0o640)
    return root


@pytest.fixture
def pair(tmp_path):
    """Two nodes of one rank, which start faster than `cluster`."""
    return Cluster(tmp_path / "nodes", ranks=(1, 1))


def conformance(daos, cases, **settings):
    env = {**daos.env(**settings), "DATASTAGE_TEST_SOURCE": URI, "DATASTAGE_TEST_MOUNT": str(daos.mount)}
    run(UNIT_TESTS, f"--test-case=source conformance: {cases}", env=env)
    assert daos.bytes_read() > 0


def test_conformance_on_the_standin(daos):
    conformance(daos, "*")
    events = daos.events()
    assert events["connect"] == events["fini"] > 0 and not events["leak"]


@pytest.mark.parametrize("call", ["read", "stat"])
def test_the_source_keeps_the_requests_of_many_threads_in_flight(daos, call):
    conformance(daos, "64 threads*", meet=f"{call}=32")


def test_one_rank_connects_and_each_byte_is_read_once(cluster, daos, dataset):
    cluster.run("-r", f"{URI}/train", "copy", rank_env=daos.env())
    cluster.assert_copies(dataset, "copy")
    events = daos.events()
    assert (events["connect"], events["join"], events["fini"]) == (1, 5, 6)
    assert daos.bytes_read() == sum(file.lstat().st_size for file in dataset.rglob("*")
                                    if file.is_file() and not file.is_symlink())
    assert events["lookup many"] < 20, "directories stay open"
    assert events["query 7"] == 2, "all targets are asked once in the walk, and once after the read"


def test_a_rerun_reads_only_what_changed_and_verify_compares_bytes(pair, daos, dataset):
    arguments = ("-r", "-T", f"{URI}/train", "copy")
    pair.run(*arguments, rank_env=daos.env())
    make_tree(dataset, {"many/7": b"changed now"})
    pair.run(*arguments, rank_env=daos.env())
    assert daos.bytes_read() == len(b"changed now")
    pair.assert_copies(dataset, "copy")
    pair.run("--verify", *arguments, rank_env=daos.env())

    damaged = pair.nodes[1] / "copy" / "many" / "7"
    mtime = damaged.stat().st_mtime_ns
    damaged.write_bytes(b"changed NOW")
    os.utime(damaged, ns=(mtime, mtime))
    result = pair.run("--verify", *arguments, rank_env=daos.env(), status=1)
    assert "many/7" in result.stdout + result.stderr


def test_a_dry_run_names_sources_by_uri_and_reads_nothing(daos, dataset, tmp_path):
    out = run(DATASTAGE, "--dry-run", "-r", f"{URI}/train", tmp_path / "copy", env=daos.env()).stdout
    assert f"{URI}/train/big -> {tmp_path}/copy/big ({9 * MIB + 1} bytes)" in out.splitlines()
    assert daos.bytes_read() == 0 and not (tmp_path / "copy").exists()


def test_checksums_equal_those_through_a_mount(daos, dataset):
    through_mount = run(BIN / "datastage-sum", dataset).stdout
    direct = run(BIN / "datastage-sum", f"{URI}/train", env=daos.env()).stdout
    assert direct == through_mount.replace(str(daos.mount), URI) and daos.bytes_read() > 9 * MIB


def test_a_whole_container_by_uuid(daos, tmp_path):
    pool, container = "0a1b2c3d-0000-4000-8000-00000000000a", "0a1b2c3d-0000-4000-8000-00000000000b"
    root = make_tree(daos.root / pool / container, {"a/file": 5000, "top": 1})
    run(DATASTAGE, "-r", f"daos://{pool.upper()}/{container}", tmp_path / "copy", env=daos.env())
    assert snapshot(tmp_path / "copy") == snapshot(root)


@pytest.mark.parametrize("line, sources", [
    ("big", [f"{URI}/train"]), (f"{URI}/train/big", [f"{URI}/train"]), (f"{URI}/train/big", [])])
def test_files_from_takes_paths_or_uris(daos, dataset, tmp_path, line, sources):
    (tmp_path / "list").write_text(f"{line}\r\n")
    run(DATASTAGE, "--files-from", tmp_path / "list", *sources, tmp_path / "copy", env=daos.env())
    assert snapshot(tmp_path / "copy" / "big") == snapshot(dataset / "big")
    assert daos.bytes_read() == 9 * MIB + 1


def test_absolute_links_resolve_in_the_container_and_never_on_the_host(daos, tmp_path):
    root = make_tree(daos.mount, {"train": None, "shared/vocabulary": b"words"})
    (root / "train" / "outward").symlink_to("/shared/vocabulary")
    run(DATASTAGE, "-r", f"{URI}/train", tmp_path / "copy", env=daos.env())
    assert (tmp_path / "copy" / "outward").read_bytes() == b"words"

    (root / "train" / "host").symlink_to(root / "shared" / "vocabulary")
    result = run(DATASTAGE, "-r", f"{URI}/train", tmp_path / "other", env=daos.env())
    assert f"dangling link '{URI}/train/host'" in result.stderr and (tmp_path / "other/host").is_symlink()


@pytest.mark.parametrize("meeting, options", [("list=7", []), ("read=32", ["-n", "1"])])
def test_requests_are_in_flight_together(daos, tmp_path, meeting, options):
    root = make_tree(daos.mount / "train", {f"sample{index}": 1000 for index in range(640)})
    run(DATASTAGE, "-r", *options, f"{URI}/train", tmp_path / "copy", env=daos.env(meet=meeting))
    assert snapshot(tmp_path / "copy") == snapshot(root)


def test_a_rank_that_reads_what_it_has_found_looks_it_up_once(daos, dataset, tmp_path):
    run(DATASTAGE, "-r", f"{URI}/train", tmp_path / "copy", env=daos.env())
    assert daos.events()["lookup 7"] == 1 and snapshot(tmp_path / "copy/many") == snapshot(dataset / "many")


def test_a_file_that_is_replaced_after_its_lookup_has_changed(daos, dataset, tmp_path):
    result = run(DATASTAGE, "-r", f"{URI}/train", tmp_path / "copy", env=daos.env(replace="7"), status=3)
    assert f"'{URI}/train/many/7' changed" in result.stderr and not (tmp_path / "copy").exists()


@pytest.mark.parametrize("name", ["big", "many/199"])
def test_a_short_read_means_that_the_source_changed(pair, daos, dataset, name):
    env = daos.env(shrink=os.path.basename(name))
    result = pair.run("-r", f"{URI}/train", "copy", rank_env=env, status=3)
    assert f"'{URI}/train/{name}' changed" in result.stderr
    assert not any((node / "copy").exists() for node in pair.nodes)


@pytest.mark.parametrize("failure, message", [
    (f"init={DER_UNREACH}", f"cannot start the DAOS client: {UNREACHABLE}"),
    (f"connect={errno.EHOSTUNREACH}", f"cannot connect to the POSIX container '{URI}': No route to host"),
    (f"join={errno.EHOSTUNREACH}", f"cannot join the connection to '{URI}': No route to host"),
    (f"lookup:199={DER_UNREACH}", f"cannot look up '{URI}/train/many/199': {UNREACHABLE}"),
    (f"list:many={DER_UNREACH}", f"cannot list '{URI}/train/many': {UNREACHABLE}"),
    (f"read:big={DER_UNREACH}", f"cannot read '{URI}/train/big': {UNREACHABLE}"),
])
def test_the_first_error_is_reported_though_cleaning_up_fails_too(pair, daos, dataset, failure, message):
    failures = f"{failure} close={DER_BUSY} disconnect={errno.EBUSY} fini={errno.EBUSY}"
    result = pair.run("-r", f"{URI}/train", "copy", rank_env=daos.env(fail=failures), status=3)
    assert message in result.stderr
    assert os.strerror(errno.EBUSY) not in result.stderr and "DER_UNKNOWN" not in result.stderr
    assert not any((node / "copy").exists() for node in pair.nodes)


@pytest.mark.parametrize("failure, advice", [
    (f"init={DER_AGENT_COMM}", "No daos_agent listens in /var/run/daos_agent"),
    (f"init={DER_UNREACH}", "the DAOS servers do not answer"),
    (f"init={DER_HG}", "cannot open the NIC that the agent chose"),
    (f"connect={errno.EPERM}", "rt in the container's"),
])
def test_each_failure_to_start_has_its_own_advice(daos, failure, advice):
    assert advice in run(BIN / "datastage-sum", URI, env=daos.env(fail=failure), status=3).stderr


@pytest.mark.parametrize("program, call, message", [
    ("datastage", "read", f"read '{URI}/file'"),
    ("datastage-sum", "read", f"read '{URI}/file'"),
    ("datastage-sum", "connect", f"connect to the POSIX container '{URI}'"),
    ("datastage-sum", "disconnect", f"disconnect from '{URI}'"),
])
def test_a_dead_server_is_waited_for_asleep_until_the_timeout(daos, tmp_path, program, call, message):
    make_tree(daos.mount, {"file": 10})
    operands = [f"{URI}/file", *([tmp_path / "copy"] if program == "datastage" else [])]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    result = run(BIN / program, "--timeout", "1", *operands, env=daos.env(hang=f"{call}=1"), status=5)
    assert f"stalled: cannot {message} within 1 s" in result.stderr
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 0.7


def test_every_rank_starts_though_the_agent_picks_another_ranks_nic(daos, dataset):
    settings = " ".join(f"{name}={value}" for name, value in daos.env(nic="rail1").items())
    on_testbed(f"""launch 2 env {settings} datastage -r {URI}/train $LOCAL
                   for node in n0 n1; do diff -r {dataset} $CLUSTER/$node/local/train; done""", "--nodes", 2)


def test_the_clients_log_stays_out_of_standard_output(daos):
    make_tree(daos.mount, {"file": 10})
    lines = run(BIN / "datastage-sum", URI, env=daos.env()).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == [f"{URI}/file"]


def test_an_unknown_layout_is_refused(daos, dataset, tmp_path):
    result = run(DATASTAGE, "-r", URI, tmp_path / "copy", env=daos.env(layout=4), status=2)
    assert f"'{URI}' has a newer layout" in result.stderr and daos.bytes_read() == 0


def test_a_linked_container_is_not_mistaken_for_an_empty_directory(daos, tmp_path):
    make_tree(daos.mount, {"file": b"x", "other": None, "other.junction": b"DAOS.POSIX://p/c"})
    result = run(DATASTAGE, "-r", URI, tmp_path / "copy", env=daos.env(), status=3)
    assert f"'{URI}/other' stands for another container, 'DAOS.POSIX://p/c'" in result.stderr
    below = run(BIN / "datastage-sum", f"{URI}/other/x", env=daos.env(), status=3)
    assert "stands for another container" in below.stderr
    run(DATASTAGE, "-r", "--exclude", "other", URI, tmp_path / "copy", env=daos.env())
    assert os.listdir(tmp_path / "copy") == ["file"]


def test_daos_is_refused_as_a_destination(daos, tmp_path):
    work = make_tree(tmp_path / "work", {"file": 1})
    result = run(DATASTAGE, "file", f"{URI}/file", env=daos.env(), cwd=work, status=2)
    assert URI in result.stderr and os.listdir(work) == ["file"]


@pytest.mark.skipif(ctypes.util.find_library("dfs") is not None, reason="DAOS is installed")
def test_without_the_library_the_message_says_what_to_do(pair):
    for result in (pair.run("-r", URI, "copy", status=2), run(BIN / "datastage-sum", URI, status=2)):
        assert result.stderr.count("needs the DAOS client library: cannot load libdfs.so") == 1
        assert "dfuse" in result.stderr
