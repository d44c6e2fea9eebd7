"""The NCCL backend, through its real code, against stand-ins for the CUDA and NCCL libraries."""

import re

import pytest
from gpus import Gpus
from harness import DATASTAGE, IS_MPICH, KIB, MIB, Cluster, make_tree, run, snapshot, standin

MANY_ROUNDS = ("-b", "256K")


@pytest.fixture
def gpus(tmp_path):
    return Gpus(tmp_path / "gpus")


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "data", {"large": 9 * MIB + 5, "a/odd": 100 * KIB + 1, "a/tiny": 1, "nil": 0})


@pytest.fixture
def trio(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(1, 1, 1))


def assert_nothing_staged(cluster):
    assert not any((node / "copy").exists() for node in cluster.nodes)


@pytest.mark.parametrize("slow", ["upload", "launch", "exchange", "download"])
def test_bytes_arrive_whichever_stage_is_late(gpus, trio, source, slow):
    gpus.stage(trio, source, *MANY_ROUNDS, slow=slow)
    trio.assert_copies(source, "copy")
    for log in gpus.logs():
        assert log.count("all_gather") > 8 and log[-1] == "destroy"


def test_ranks_take_their_own_visible_gpus_and_a_bystander_none(gpus, tmp_path, source):
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 3), cyclic=True)
    gpus.stage(cluster, source, "--gpu-params", '{"GPUName": "H100", "CUDARuntimeVersion": "12.2"}',
               backend="auto", CUDA_VISIBLE_DEVICES="3,1")
    cluster.assert_copies(source, "copy")
    assert gpus.values("device", "n0") == gpus.values("device", "n1") == [1, 3]
    assert gpus.values("connect") == [2] * 4


def test_teams_and_columns_with_a_spare_node(gpus, tmp_path, source):
    cluster = Cluster(tmp_path / "nodes", ranks=[1] * 9)
    gpus.stage(cluster, source, "--memory=4200K", slow="launch")
    cluster.assert_copies(source, "copy")
    assert gpus.values("connect") == [2] * 6 + [3] * 3 + [4] * 4 + [5] * 5


def test_one_reader_broadcasts_instead_of_padding(gpus, trio, tmp_path):
    source = make_tree(tmp_path / "data", {"small": 5000})
    gpus.stage(trio, source)
    trio.assert_copies(source, "copy")
    assert [(log.count("broadcast"), "all_gather" in log) for log in gpus.logs()] == [(2, False)] * 3


def test_one_process_needs_no_launcher(gpus, source, tmp_path):
    run(DATASTAGE, "--backend", " NCCL ", *MANY_ROUNDS, "-rT", source, tmp_path / "copy", env=gpus.env)
    assert snapshot(tmp_path / "copy") == snapshot(source)
    assert "all_gather" in gpus.logs()[0]


@pytest.mark.parametrize("visible, device", [("0,1,2,3", 2), ("3,1", 3)])
def test_the_topology_picks_the_gpu_among_the_visible(gpus, tmp_path, visible, device):
    sets = 'cpuset="0xffffffff" complete_cpuset="0xffffffff" nodeset="0x1" complete_nodeset="0x1"'
    cpus = "".join(f'<object type="PU" os_index="{cpu}" {sets.replace("0xffffffff", hex(1 << cpu))}/>'
                   for cpu in range(32))
    (tmp_path / "node.xml").write_text(f"""<topology version="2.0"><object type="Machine" {sets}>
        <object type="NUMANode" os_index="0" {sets}/>{cpus}
        <object type="PCIDev" pci_busid="0000:3a:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1"/>
        </object></topology>""")
    run(DATASTAGE, "--backend=nccl", "--network-only=1M",
        env={**gpus.env, "HWLOC_XMLFILE": tmp_path / "node.xml", "CUDA_VISIBLE_DEVICES": visible})
    assert gpus.values("device") == [device]


def test_mpi_never_loads_cuda(gpus, trio, source):
    done = gpus.stage(trio, source, "--gpu-params", '{"GPUName": "none"}', backend="mpi", LD_DEBUG="files")
    trio.assert_copies(source, "copy")
    assert "libmpi" in done.stderr and not re.search(r"libnccl|libcuda\S+ .* by \S+/datastage ", done.stderr)
    assert not gpus.logs()


@pytest.mark.parametrize("options, settings, reason", [
    ([], {"count": 0}, "no CUDA-capable device"),
    ([], {"nccl_version": 22705}, "NCCL is 2.27.5 here, but 2.28.9"),
    ([], {"nccl_version": 22304}, "NCCL is 2.23.4, but datastage needs 2.24.0 or later"),
    (["--gpu-params", '{"GPUMemoryMB": 50000}'], {"memory_mb": 40000}, "GPUMemoryMB asks for 50000"),
])
def test_nccl_names_the_hosts_that_do_not_qualify(gpus, trio, source, options, settings, reason):
    err = gpus.stage(trio, source, *options, status=2, only="n[12]", **settings).stderr
    assert re.search(f"on n1 .*{reason}.*\n.* on n2", err) and "n0" not in err
    assert_nothing_staged(trio)


def test_auto_falls_back_and_says_why(gpus, cluster, source):
    err = gpus.stage(cluster, source, backend="auto", only="n[12]", count=1).stderr
    assert re.search(r"using MPI.*\n +n\[1-2\]: 2 ranks on the node share 1 usable GPU,", err)
    cluster.assert_copies(source, "copy")
    assert not gpus.values("connect")


@pytest.mark.parametrize("fault, reason", [
    ("id", "ncclGetUniqueId failed"),
    ("driver", "ncclCommInitRankConfig failed: unhandled cuda error"),
    ("connect", "NCCL failed: unhandled system error"),
    ("network", "NCCL failed: remote process exited"),
    ("silence", "NCCL does not connect within 3 s"),
])
def test_auto_falls_back_when_nccl_cannot_connect(gpus, tmp_path, source, fault, reason):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 2))
    timeout = ["--timeout=3"] if fault == "silence" else []
    err = gpus.stage(cluster, source, *timeout, backend="auto", only="n0", fail=fault).stderr
    assert re.search(rf"using MPI.*\n +n(0|\[0-1\]): {reason}", err)
    cluster.assert_copies(source, "copy")
    assert sum(log.count("abort") for log in gpus.logs()) == len(gpus.values("connect"))


@pytest.mark.skipif(IS_MPICH, reason="its UCX would miss the stand-in device")
@pytest.mark.parametrize("backend, settings, reason", [
    ("auto", {"network": "IB"}, None),
    ("auto", {}, "invalid usage .*network IB, so as not to leave RDMA for TCP"),
    ("auto", {"network": "IB", "NCCL_NET": "Socket"}, "NCCL_NET=Socket would leave RDMA for TCP"),
    ("nccl", {}, None),
])
def test_auto_does_not_leave_rdma_for_tcp(gpus, tmp_path, source, backend, settings, reason):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    err = gpus.stage(cluster, source, "--nics=mlx5_0", backend=backend, LD_PRELOAD=standin("fake_verbs"),
                     FAKE_VERBS="mlx5_0", **settings).stderr
    cluster.assert_copies(source, "copy")
    assert re.search(reason, err) if reason else "using MPI" not in err
    assert [log[-1] == "destroy" for log in gpus.logs()] == [not reason] * len(gpus.logs())


def test_settings_for_other_programs_do_not_reach_nccl(gpus, tmp_path):
    env = {**gpus.env, "NCCL_COMM_ID": "localhost:1", "NCCL_COMM_BLOCKING": "1", "HOME": tmp_path}
    run(DATASTAGE, "--backend=nccl", "--network-only=1M", env=env)
    (tmp_path / ".nccl.conf").write_text("NCCL_COMM_BLOCKING=1\n")
    err = run(DATASTAGE, "--backend=nccl", "--network-only=1M", env=env, status=2).stderr
    assert f"NCCL_COMM_BLOCKING=1 ({tmp_path}/.nccl.conf)" in err


def test_too_large_a_request_is_refused_with_a_size_that_works(gpus, trio, tmp_path):
    source = make_tree(tmp_path / "large", {"shard": 200 * MIB})  # A small one gets small windows anyway.
    small = {"only": "n2", "memory_mb": 1024 + 20}
    err = gpus.stage(trio, source, status=2, **small).stderr
    assert_nothing_staged(trio)
    gpus.stage(trio, source, *re.search(r"on n2 .*(--buffer-size \S+) fits", err)[1].split(), **small)
    trio.assert_copies(source, "copy")
    assert 10 * MIB < max(gpus.values("allocate")) <= 20 * MIB


@pytest.mark.parametrize("fault, message", [
    ("connect", "on n1 .*NCCL failed: unhandled system error"),
    ("error", "on n1 .*NCCL failed: remote process exited"),
    ("hang", "stalled"),
    ("corrupt", "on n1 .*in transit"),
])
def test_a_failure_aborts_every_communicator(gpus, trio, source, fault, message):
    timeout = ["--timeout=2"] if fault == "hang" else []
    err = gpus.stage(trio, source, *MANY_ROUNDS, *timeout, status=5, only="n1", fail=fault).stderr
    assert re.search(message, err)
    assert [log[-1] for log in gpus.logs()] == ["abort"] * 3
    assert_nothing_staged(trio)


def test_wrong_gpu_params_are_refused_whatever_the_backend(source, tmp_path):
    err = run(DATASTAGE, "--gpu-params", '{"GPUs": 1}', "-r", source, tmp_path / "copy", status=2).stderr
    assert "unknown key 'GPUs'" in err and not (tmp_path / "copy").exists()
