"""bindpcie as job files use it, and its plans for hwloc exports."""

import json
import os
import random

import pytest
from harness import BIN, run, standin

BINDPCIE = BIN / "bindpcie"
CPUS = sorted(os.sched_getaffinity(0))
SHOW_CPUS = ["python3", "-c", "import os; print(sorted(os.sched_getaffinity(0)))"]
two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def as_rank(rank, size=2):
    return {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": str(size)}


def export(path, packages):
    """Writes an export with two CPUs a package. Each package is a list of PCIe switches' devices."""
    def sets(cpus, nodes):
        return (f'cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" '
                f'nodeset="{nodes:#x}" complete_nodeset="{nodes:#x}"')

    text, bus = "", 0
    for at, switches in enumerate(packages):
        mine = sets(3 << 2 * at, 1 << at)
        text += f'<object type="Package" os_index="{at}" {mine}>'
        text += f'<object type="NUMANode" os_index="{at}" {mine}/>'
        for cpu in (2 * at, 2 * at + 1):
            text += f'<object type="PU" os_index="{cpu}" {sets(1 << cpu, 1 << at)}/>'
        for devices in switches:
            bus += 2
            below = f'bridge_pci="0000:[{bus + 1:02x}-{bus + 1:02x}]"'
            text += f'<object type="Bridge" bridge_type="0-1" depth="0" {below}>'
            text += (f'<object type="Bridge" bridge_type="1-1" depth="1" {below} '
                     f'pci_busid="0000:{bus:02x}:00.0" pci_type="0604 [0000:0000] [0000:0000] 00">')
            for device, (kind, inside) in enumerate(devices):
                text += (f'<object type="PCIDev" pci_busid="0000:{bus + 1:02x}:{device:02x}.0" '
                         f'pci_type="{kind} [0000:0000] 00" pci_link_speed="32">{inside}</object>')
            text += "</object></object>"
        text += "</object>"
    everything = sets(4 ** len(packages) - 1, 2 ** len(packages) - 1)
    path.write_text('<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
                    f'<topology version="2.0">\n<object type="Machine" os_index="0" {everything}>{text}'
                    "</object></topology>\n")
    return path


def verbs(name, *states, kind="0207 [15b3:1021]"):
    infos = "".join(f'<info name="Port{at}State" value="{state}"/>' for at, state in enumerate(states, 1))
    return kind, f'<object type="OSDev" name="{name}" osdev_type="3">{infos}</object>'


def interface(name, kind):
    return kind, f'<object type="OSDev" name="{name}" osdev_type="2"/>'


NVIDIA, AMD, VGA = ("0302 [10de:2330]", ""), ("0380 [1002:7408]", ""), ("0300 [1a03:2000]", "")


def plan(topology, *options):
    return json.loads(run(BINDPCIE, "--plan", "--json", "--topology", topology, *options).stdout)["ranks"]


@pytest.mark.parametrize("seed", range(3))
def test_plan_follows_the_wiring_whatever_the_names(tmp_path, seed):
    a, b, dead, storage = random.Random(seed).sample([f"mlx5_{n}" for n in (0, 1, 2, 10)], 4)
    topology = export(tmp_path / "node.xml", [
        [[VGA, verbs(storage, 4)], [verbs(dead, 1), verbs(a, 1, 4), NVIDIA]], [[NVIDIA, verbs(b, 4)]]])
    assert plan(topology, "--ranks", 2) == [
        {"local_rank": 0, "nics": [f"{a}:2"], "numa": [0], "cpus": "0-1", "gpu": "0000:05:02.0"},
        {"local_rank": 1, "nics": [f"{b}:1"], "numa": [1], "cpus": "2-3", "gpu": "0000:07:00.0"}]
    assert plan(topology, "--ranks=1")[0]["nics"] == [f"{a}:2", f"{b}:1"]
    assert plan(topology, "--ranks=1", "--ib=single")[0]["nics"] == [f"{a}:2"]
    assert [rank["cpus"] for rank in plan(topology, "--ranks=4", "--cpu", "exclusive")] == list("0123")


@pytest.mark.parametrize("nic, name, fabric", [
    (interface("hsi0", "0200 [17db:0501]"), "hsi0", "Slingshot"),
    (verbs("rdmap1", kind="0200 [1d0f:efa1]"), "rdmap1:1", "EFA"),
    (verbs("hfi1_0", 4, kind="0208 [8086:24f0]"), "hfi1_0:1", "Omni-Path"),
    (verbs("mlx5_0", 4, kind="0200 [15b3:101f]"), "mlx5_0:1", "RoCE"),
    (verbs("i40iw0", 4, kind="0200 [8086:37d2]"), "eno1", "Ethernet")])
def test_plan_knows_each_fabric(tmp_path, nic, name, fabric):
    topology = export(tmp_path / "node.xml", [[[interface("eno1", "0200 [8086:1533]")], [nic, AMD]]])
    row = run(BINDPCIE, "--plan", "--topology", topology).stdout.splitlines()[1].split()
    assert row[:6] == ["0", name, fabric, "0", "0-1", "0000:05:01.0"]


def test_the_command_keeps_its_arguments_output_and_status():
    script = 'printf "%s|" "$@"; exit 7'
    result = run(BINDPCIE, "--cpu", "node", "--mem=", "--ib", "", "-v", "sh", "-c", script, "sh", "--cpu=",
                 "a b", env=as_rank(0), status=7)
    assert result.stdout == "--cpu=|a b|" and "local rank 0 of 2" in result.stderr
    assert "no-such-command" in run(BINDPCIE, "--", "no-such-command", status=127).stderr


@pytest.mark.parametrize("arguments, complaint", [
    ([], "no command"), (["--cpu=fast", "true"], "'fast'"), (["--mem=gone.sh", "true"], "gone.sh"),
    (["--nics", "nic99", "true"], "nic99"), (["--plan", "--topology", __file__], "not an export")])
def test_mistakes_are_named(arguments, complaint):
    result = run(BINDPCIE, *arguments, status=2)
    assert complaint in result.stderr and not result.stdout


SLURM = {"SLURM_JOB_ID": "9", "SLURM_STEP_ID": "0", "SLURM_LOCALID": "2", "SLURM_NODEID": "2",
         "SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}


@pytest.mark.parametrize("env, expected", [
    (SLURM, "2 of 3"),
    ({**SLURM, "SLURM_STEP_ID": "4294967290"}, "0 of 1"),
    ({"SLURM_JOB_ID": "9", "SLURM_LOCALID": "0", "SLURM_NTASKS": "8"}, "0 of 1"),
    ({**SLURM, **as_rank(4, 5)}, "4 of 5"),
    ({**SLURM, "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "6"}, "1 of 6"),
    ({**SLURM, "LOCAL_RANK": "7", "LOCAL_WORLD_SIZE": "8"}, "7 of 8"),
    ({**SLURM, "LOCAL_RANK": "0"}, "2 of 3"),
    ({"PALS_LOCAL_RANKID": "3", "PALS_LOCAL_SIZE": "4"}, "3 of 4"),
    ({"FLUX_TASK_LOCAL_ID": "1", "FLUX_JOB_SIZE": "12", "FLUX_JOB_NNODES": "3"}, "1 of 4")])
def test_local_rank_comes_from_the_innermost_launcher(env, expected):
    assert f"local rank {expected}:" in run(BINDPCIE, "-v", "true", env=env).stderr


@two_cpus
def test_binding_stays_inside_the_cpuset():
    result = run("taskset", "-c", CPUS[-1], BINDPCIE, "--cpu=exclusive", *SHOW_CPUS, env=as_rank(0))
    assert result.stdout == f"[{CPUS[-1]}]\n"


@pytest.mark.skipif(CPUS[:2] != [0, 1], reason="needs CPUs 0 and 1")
def test_binding_takes_effect_with_a_topology_that_the_site_has_exported(tmp_path):
    env = {**as_rank(1), "HWLOC_XMLFILE": str(export(tmp_path / "node.xml", [[]]))}
    assert run(BINDPCIE, "--cpu=exclusive", *SHOW_CPUS, env=env).stdout == "[1]\n"


@two_cpus
def test_site_files_bind_by_local_rank(tmp_path):
    site = tmp_path / "my site.sh"
    site.write_text(f'echo noise\nbind_cpu_cores=("{CPUS[1]}" "$(({CPUS[0]}))")\nbind_mem=(all all)\n')
    for rank in (0, 1):
        result = run(BINDPCIE, f"--cpu={site}", "--mem", site, *SHOW_CPUS, env=as_rank(rank))
        assert result.stdout == f"[{CPUS[1 - rank]}]\n"
    assert "local rank 2" in run(BINDPCIE, f"--cpu={site}", "true", env=as_rank(2, 3), status=2).stderr
    site.write_text("bind_cpu_nodes=(all)\n")
    assert run(BINDPCIE, f"--cpu={site}", *SHOW_CPUS, env=as_rank(0)).stdout == f"{CPUS}\n"


@two_cpus
@pytest.mark.parametrize("text", [
    "declare -A bind_cpu_cores=([0]={0} [1]={1})\n",
    "# Typed on Windows\r\nbind_cpu_cores=({0} {1})\r\n\r\n"])
def test_site_file_as_people_write_it(tmp_path, text):
    site = tmp_path / "site.sh"
    site.write_bytes(text.format(*CPUS[::-1]).encode())
    assert run(BINDPCIE, f"--cpu={site}", *SHOW_CPUS, env=as_rank(1)).stdout == f"[{CPUS[-2]}]\n"


@pytest.mark.parametrize("env, expected", [
    ({"CUDA_VISIBLE_DEVICES": "3,1"}, [3, 1]),
    ({"CUDA_VISIBLE_DEVICES": "GPU-c2,GPU-a0-full"}, [2, 0]),
    ({"CUDA_VISIBLE_DEVICES": "GPU-d3-full"}, [3]),
    ({"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_STEP_GPUS": "2,3"}, [2, 3]),
    ({"CUDA_VISIBLE_DEVICES": "1,2", "SLURM_STEP_GPUS": "1,2"}, [1, 2]),
    ({"CUDA_VISIBLE_DEVICES": "0,1", "HIDDEN": "02"}, [1, 3]),
])
def test_ranks_follow_the_gpus_that_they_see(tmp_path, env, expected):
    """The driver's files are stand-ins."""
    topology = export(tmp_path / "node.xml", [[[NVIDIA], [NVIDIA]], [[NVIDIA], [NVIDIA]]])
    gpus = [rank["gpu"] for rank in plan(topology, "--ranks", 4)]
    rules = []
    for number, gpu in enumerate(gpus):
        hidden = "Device Minor: \t 9999\n" if str(number) in env.get("HIDDEN", "") else ""
        (tmp_path / gpu).write_text(f"GPU UUID: \t GPU-{'abcd'[number]}{number}-full\n{hidden}")
        rules.append(f"call=openat path=/nvidia/gpus/{gpu}/information do=redirect value={tmp_path / gpu}")
    env = {**env, **as_rank(0), "HWLOC_XMLFILE": str(topology), "LD_PRELOAD": str(standin("faults")),
           "FAULTS": "\n".join(rules)}
    ranks = json.loads(run(BINDPCIE, "--plan", "--json", env=env).stdout)["ranks"]
    assert [gpus.index(rank["gpu"]) for rank in ranks][:len(expected)] == expected


def test_empty_list_of_nics_is_named():
    result = run(BINDPCIE, "--nics", "", "true", env=as_rank(0), status=2)
    assert "--nics '': the list is empty" in result.stderr
