"""How time and memory grow with files, bytes and nodes, and how well the cost model fits."""

import json
import os
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rig import Rig, dataset, table

MIB = 1 << 20
Rows = Iterator[list[object]]

MEASURE = """
timed seconds stage ${OPTIONS:-}
reported memory '[.nodes[].peak_memory_bytes] | max'
"""


def many_files(data: Path, count: int, per_folder: int, content: bytes) -> None:
    for number in range(count):
        folder = f"{data}/{number // per_folder:04}"
        if number % per_folder == 0:
            os.makedirs(folder)
        with open(f"{folder}/{number:07}.jpg", "wb", buffering=0) as file:
            file.write(content)


def file_rows() -> Rows:
    cases = [
        ("1-byte files, 1,000 a folder; 1 node of 4 ranks", Rig(nodes=1, rails=4), 1000, b"x"),
        ("Empty files, all in one folder; 2 nodes of 2 ranks", Rig(nodes=2), 10**9, b""),
    ]
    for name, rig, per_folder, content in cases:
        runs = []
        for count in (100_000, 1_000_000):
            with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
                subprocess.run(["mount", "-t", "tmpfs", "tmpfs", root], check=True)
                try:
                    many_files(Path(root, "data"), count, per_folder, content)
                    # A small pool, which both runs fill, leaves the manifest as the only difference.
                    runs.append(rig.run(MEASURE + "compare_copies", FROM=root, OPTIONS="--memory 8M"))
                finally:
                    subprocess.run(["umount", root], check=True)
        small, large = runs
        path_bytes = len("/0000/0000000.jpg")
        yield [
            name,
            small["seconds"],
            large["seconds"],
            round(small["memory"] / MIB),
            round(large["memory"] / MIB),
            round((large["memory"] - small["memory"]) / 900_000 - path_bytes),
        ]


def size_rows(seed: str) -> Rows:
    for gib in (1, 10):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
            Path(root, "data").mkdir()
            generator = random.Random(seed)
            block = generator.randbytes(16 * MIB)
            with Path(root, "data", "file").open("wb") as file:
                for _ in range(64 * gib):
                    file.write(generator.randbytes(4096) + block[4096:])
                os.fsync(file.fileno())
            run = Rig(nodes=2, local="disk").run(MEASURE + "compare_copies", FROM=root)
        yield [f"{gib} GiB on 2 nodes of 2 ranks, to disk", run["seconds"], round(run["memory"] / 2 / MIB)]
    for nodes in (4, 40):
        run = Rig(nodes=nodes, rails=1).run(MEASURE + "compare_copies", FROM=dataset("edges", seed))
        yield [f"129 MiB on {nodes} nodes of 1 rank", run["seconds"], round(run["memory"] / MIB)]


def model_rows(seed: str) -> Rows:
    source = dataset("edges", seed)
    size = sum(path.stat().st_size for path in (source / "data").rglob("*") if path.is_file())
    for nodes in (2, 4, 8, 16):
        rig = Rig(nodes=nodes, rails=1, nic_mbps=20, source_mbps=30, latency_us=1000)
        run = rig.run(
            """
            timed start launch 1 datastage -q $SHARED/data/1/1.bin $LOCAL
            timed seconds stage
            compare_copies""",
            source,
        )
        model = run["start"] + max(size / rig.source_mbps, size * (1 - 1 / nodes) / rig.nic_mbps) / 1e6
        yield [nodes, model, run["seconds"], run["seconds"] / model]


def pause_rows(seed: str) -> Rows:
    script = """
        client=$(pgrep --ns "$(<$CLUSTER/n1/pid)" --nslist mnt slowfs)
        while ((PAUSE)); do sleep 3; kill -STOP $client; sleep 1; kill -CONT $client; done >/dev/null &
        timed seconds stage
        compare_copies"""
    rig = Rig(rails=2, nic_mbps=14, source_mbps=60, latency_us=1000)
    steady, paused = (
        rig.run(script, dataset("checkpoint", seed), PAUSE=pause)["seconds"] for pause in (0, 1)
    )
    yield [steady, paused, paused / steady]


def control_rows(build: Path) -> Rows:
    lanes = 2
    for nodes, entries in [(32, 10**4), (256, 10**4), (2048, 10**4), (4, 10**6), (4, 10**7)]:
        argv = [str(word) for word in (build / "tests" / "control-bench", nodes, lanes, entries)]
        cost = json.loads(subprocess.check_output(argv))
        yield [nodes, entries, cost["bytes"] / 1e6, cost["messages"], cost["memory"] / 1e6]


def rerun_rows() -> Rows:
    script = """
        stage() { launch 8 datastage -q --report $CLUSTER/report --memory 8M "$@" $LOCAL; }
        measure() {
          timed "$1/seconds" stage "${@:2}"
          reported "$1/memory" '.nodes[0].peak_memory_bytes'
        }
        measure first -r $FROM/data
        measure second -r $FROM/data
        measure verify --verify -r $FROM/data
        wipe n0
        measure list --files-from $FROM/list $FROM/data
        compare_copies
        wipe n0
        measure list-alone --files-from $FROM/list -t"""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
        with open(f"{root}/list", "w") as listed:
            for number in range(10**6):
                path = Path(root, "data", f"d{number // 1000:09}", f"f{number:047}")
                if number % 1000 == 0:
                    path.parent.mkdir(parents=True)
                path.write_bytes(b"x")
                print(path, file=listed)
        run = Rig(nodes=1, rails=1).run(script, FROM=root)
    for name in ("first", "second", "verify", "list", "list-alone"):
        memory = run[f"{name}/memory"]
        yield [name, run[f"{name}/seconds"], round(memory / 1e6), memory / run["first/memory"]]


def control(build: Path) -> None:
    costs = ["Nodes", "Entries", "MB through the busiest rank", "Its messages", "MB of heap on a node"]
    table("The control plane, with two ranks a node", costs, control_rows(build))
    table("A million files on one node of eight ranks", ["Run", "Seconds", "MB", "Ratio"], rerun_rows())


def scale(seed: str, build: Path) -> None:
    table(
        "Files",
        [
            "Case",
            "100,000 (s)",
            "1,000,000 (s)",
            "100,000 (MiB a node)",
            "1,000,000 (MiB a node)",
            "Bytes an entry, less its path",
        ],
        file_rows(),
    )
    table("Bytes and nodes", ["Case", "Seconds", "MiB a rank"], size_rows(seed))
    plan = json.loads(subprocess.check_output([build / "tests" / "schedule-bench"]))
    table("The schedule: 10 million files, 2,048 nodes of 8 ranks", plan.keys(), [plan.values()])


def model(seed: str) -> None:
    table("The cost model", ["Nodes", "Model (s)", "Measured (s)", "Ratio"], model_rows(seed))
    table(
        "One node's reads pause for one second in four",
        ["Steady (s)", "Pausing (s)", "Ratio"],
        pause_rows(seed),
    )
