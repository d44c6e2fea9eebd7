"""What datastage tells MPI's libraries, and what it says when they fail. The RDMA devices are stand-ins."""

import json
import os
import re
import resource

import pytest
from harness import (DATASTAGE, IS_MPICH, KIB, LAUNCH_ENV, MIB, Cluster, finish, make_tree, run, standin,
                     start)

open_mpi_only = pytest.mark.skipif(IS_MPICH, reason="needs Open MPI")
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
PLAIN_COPY = ("source", "copy")


def preload(*names):
    return " ".join(str(standin(name)) for name in names)


class FirstRank:
    """Rank 0 of two on a node with two InfiniBand ports. It gets as far as MPI_Init."""

    def __init__(self, home):
        self.home = home
        # Open MPI is told of one file, so that the machine's own do not count.
        self.env = {"HOME": str(home), "OMPI_MCA_mca_base_param_files": str(home / "mca.conf"),
                    "OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
                    "OMPI_COMM_WORLD_SIZE": "2", "OMPI_MCA_btl": "", "OMPI_MCA_mtl": "", "FI_PROVIDER": "",
                    "LD_PRELOAD": preload("fake_mpi_start", "fake_verbs"), "FAKE_VERBS": "mlx5_0,mlx5_1"}

    def start(self, *args, status=1, **env):
        return run(DATASTAGE, *(args or PLAIN_COPY), env={**self.env, **env}, status=status, cwd=self.home)

    def settings(self, *args, files=None, **env):
        """The variables that datastage has set or changed by then."""
        make_tree(self.home, {name: text.encode() for name, text in (files or {}).items()})
        before = {**os.environ, **LAUNCH_ENV, **self.env, **env}
        after = dict(line.split("=", 1) for line in self.start(*args, **env).stdout.split("\0")[:-1])
        return {name: value for name, value in after.items() if before.get(name) != value}


@pytest.fixture
def rank(tmp_path):
    return FirstRank(tmp_path)


def test_mpi_is_told_its_nic_and_little_else(rank):
    expected = {"UCX_NET_DEVICES": "mlx5_0:1", "FI_VERBS_DEVICE_NAME": "mlx5_0",
                "MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE": "1048576"}
    if not IS_MPICH:
        expected["OMPI_MCA_btl_openib_if_include"] = "mlx5_0:1"
    assert rank.settings() == expected
    assert rank.settings(FAKE_VERBS="smi0,mlx5_0,smi1,mlx5_1") == expected


@pytest.mark.parametrize("file, text, unset", [
    ("ucx.conf", "# The site's choice\nUCX_NET_DEVICES = mlx5_1:1\n", "UCX_NET_DEVICES"),
    ("etc/ucx.conf", "[All]\nUCX_NET_DEVICES=mlx5_1:1\n", "UCX_NET_DEVICES"),
    (".nccl.conf", "NCCL_IB_HCA=^mlx5_0\n", "NCCL_IB_HCA"),
    pytest.param("mca.conf", "btl_openib_if_exclude = mlx5_0\n", "OMPI_MCA_btl_openib_if_include",
                 marks=open_mpi_only),
])
def test_a_configuration_file_counts_as_the_users_choice(rank, file, text, unset):
    args = ("--backend=auto", *PLAIN_COPY)
    env = {"UCX_CONFIG_DIR": str(rank.home / "etc")}
    assert unset in rank.settings(*args, **env)
    assert unset not in rank.settings(*args, files={file: text}, **env)
    # Open MPI would refuse our list beside the file's.
    assert (unset in rank.settings("--nics=mlx5_0", *args, **env)) == (file != "mca.conf")


@pytest.mark.parametrize("file, text", [
    ("ucx.conf", "UCX_TLS=tcp,sm\nUCX_RNDV_THRESH=1M\n"),
    ("ucx.conf", "UCX_MODULES=^ib\nUCX_RNDV_THRESH=1M\n"),
    pytest.param("mca.conf", "pml = ^ucx\nmtl = ^ofi\nbtl = ^uct,openib,ofi\n", marks=open_mpi_only),
])
def test_an_mpi_that_a_file_confines_to_tcp_is_given_no_verbs_device(rank, file, text):
    settings = rank.settings(files={file: text}, MPIR_CVAR_CH4_NETMOD="ucx")
    assert "mlx5" not in " ".join(settings.values()) and settings["UCX_TCP_TX_SEG_SIZE"] == "64K"
    assert file != "ucx.conf" or "UCX_RNDV_THRESH" not in settings


@open_mpi_only
def test_fi_provider_says_nothing_of_an_open_mpi_on_ucx(rank):
    assert rank.settings(FI_PROVIDER="tcp")["UCX_NET_DEVICES"] == "mlx5_0:1"


def test_a_ucx_without_its_verbs_package_is_given_no_verbs_device(rank):
    if "libucp" in run("ldd", DATASTAGE).stdout:
        pytest.skip("needs an MPI that loads UCX as it starts")
    env = {"LD_LIBRARY_PATH": str(rank.home / "lib")}
    assert "UCX_NET_DEVICES" not in rank.settings(files={"lib/libucp.so.0": ""}, **env)
    assert "UCX_NET_DEVICES" in rank.settings(files={"lib/ucx/libuct_ib.so.0": ""}, **env)


@open_mpi_only
def test_hcoll_yields_only_on_separate_rails_and_only_unasked(rank):
    separate = {"FAKE_VERBS": "mlx5_0@1,mlx5_1@2"}
    assert rank.settings(**separate)["OMPI_MCA_coll_hcoll_enable"] == "0"
    asked = rank.settings(files={"mca.conf": "coll_hcoll_enable = 1\n"}, **separate)
    assert "OMPI_MCA_coll_hcoll_enable" not in asked and asked["UCX_NET_DEVICES"] == "mlx5_0:1,mlx5_1:1"


def test_no_nic_is_hidden_from_daos(rank):
    def confines(*args, **env):
        settings = rank.settings(*args, **env)
        assert settings["UCX_NET_DEVICES"] == "mlx5_0:1"
        return any(name.startswith("FI_") for name in settings)

    assert not confines("daos://pool/container", "copy")
    assert not confines("--files-from=list", "copy", DAOS_AGENT_DRPC_DIR=str(rank.home))
    assert confines("--files-from=list", "copy", DAOS_AGENT_DRPC_DIR=str(rank.home / "absent"))


@pytest.mark.parametrize("ending, status", [("exit", 1), ("crash", -9), ("hang", 5)])
def test_an_mpi_that_cannot_start_leads_to_bind_off(rank, ending, status):
    err = rank.start("--timeout=1", *PLAIN_COPY, status=status, FAKE_MPI_START=ending).stderr
    assert len(re.findall(r"MPI did not start.* UCX_NET_DEVICES=mlx5_0:1 .*try --bind off", err)) == 1


def test_bind_off_is_not_advised_to_those_who_use_it(rank):
    assert "--bind" not in rank.start("--bind=off", *PLAIN_COPY).stderr


def test_the_advice_gets_through_the_launcher(cluster):
    env = {"LD_PRELOAD": preload("fake_mpi_start", "fake_verbs"), "FAKE_VERBS": "mlx5_0"}
    done = cluster.run("--nics=mlx5_0", "--network-only=1M", rank_env=env, status=None)
    assert done.returncode != 0 and "try --bind off" in done.stderr


def over_rdma(cluster, *args, wrapper=(), **env):
    """MPI really runs on shared memory."""
    env = {"LD_PRELOAD": preload("fake_verbs", "faults"), "FAKE_VERBS": "mlx5_0", **env}
    settings = [f"{name}={value}" for name, value in env.items()]
    return finish(start([*cluster.launcher(), *wrapper, "env", *settings, DATASTAGE, "--nics=mlx5_0", *args]))


@open_mpi_only
@two_cpus
def test_ranks_on_one_core_say_so_once_and_do_not_spin(tmp_path):
    cluster = Cluster(tmp_path, ranks=(1, 1))
    done = over_rdma(cluster, "--network-only=8M", "--report", tmp_path / "report",
                     wrapper=["taskset", "-c", min(os.sched_getaffinity(0))],
                     FAULTS="call=MPI_Iallgatherv path=data rank=1 times=1 do=delay value=2000")
    assert len(re.findall(r"warning: n\[0-1\]: .* one core each.*--bind-to none", done.stderr)) == 1
    assert "MPI did not start" not in done.stderr
    report = json.loads((tmp_path / "report").read_text())
    waiting, sleeping = (node["cpu_seconds"] for node in report["nodes"])
    assert waiting < sleeping + 0.5


@open_mpi_only
@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(8 * MIB),
                    reason="needs to lock 8 MiB")
def test_buffers_fit_the_limit_on_locked_memory_after_it_is_raised(tmp_path):
    cluster = Cluster(tmp_path, ranks=(1, 1))
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    wrapper = ["prlimit", f"--memlock={64 * KIB}:{8 * MIB}", *unprivileged]
    err = over_rdma(cluster, "--network-only=8M", wrapper=wrapper).stderr
    assert len(re.findall(r"n\[0-1\]: buffers are cut to 2\S* MiB, .*ulimit -l\) is 8\S* MiB", err)) == 1
    assert "ulimit" not in over_rdma(cluster, "--network-only=8M", "--memory=2M", wrapper=wrapper).stderr
