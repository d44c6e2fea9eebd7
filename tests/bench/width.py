"""Every other path that users take, each beside what they would run otherwise."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rig import Rig, dataset, table

Rows = Iterator[list[object]]
COURSE = Rig(nic_mbps=60, source_mbps=70, latency_us=1000)
FIRST_RUN = "timed first stage; compare_copies"
EMPTY_JOB = "#include <mpi.h>\nint main() { MPI_Init(0, 0); return MPI_Finalize(); }\n"


def against(case: str, ours: float, other: str, theirs: float) -> list[object]:
    return [case, f"{ours:.3g}", other, f"{theirs:.3g}", theirs / ours]


def one_node_rows(seed: str) -> Rows:
    tools = {
        "datastage": "datastage -q -r",
        "cp": "cp -r",
        "rclone": "rclone -q copy --transfers 32 --checkers 32",
    }
    tools = {name: command for name, command in tools.items() if shutil.which(name)}
    for shape in ("checkpoint", "images"):
        source = dataset(shape, seed)
        for where, rig, path in (
            ("a 1 ms file system", Rig(nodes=1, latency_us=1000), "$SHARED"),
            ("the page cache", Rig(nodes=1), "$SOURCE_DIR"),
        ):
            slow = rig.latency_us and shape == "images"  # cp takes a minute.
            times = {
                name: rig.run(
                    f"tar -cf - -C $SOURCE_DIR data | cat >/dev/null\n"
                    f"timed seconds {command} {path}/data $CLUSTER/n0/local/data; compare_copies",
                    source,
                    laps=1 if slow else 3,
                )["seconds"]
                for name, command in tools.items()
            }
            for other in sorted(times.keys() - {"datastage"}):
                yield against(f"One node, {shape} from {where}", times["datastage"], other, times[other])


def start_rows(seed: str) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["mpicc.openmpi", "-xc", "-", "-o", f"{folder}/empty"], input=EMPTY_JOB, text=True, check=True
        )
        run = COURSE.run(
            f"""
            for _ in {{1..9}}; do
              timed empty launch 2 {folder}/empty
              timed byte launch 2 datastage -f $SHARED/data/1/1.bin $LOCAL
              timed true env true
              timed bindpcie env LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 bindpcie true
            done""",
            dataset("edges", seed),
        )
    yield against("A 1-byte file, 4 nodes", run["byte"], "an empty MPI job", run["empty"])
    yield against("bindpcie true", run["bindpcie"], "true", run["true"])


def again_rows(seed: str) -> Rows:
    for shape in ("checkpoint", "images"):
        run = COURSE.run(
            FIRST_RUN
            + """
            before=$(served)
            timed unchanged stage
            wipe n2
            timed cold stage
            note served $(($(served) - before))
            compare_copies
            timed verify stage --verify""",
            dataset(shape, seed),
        )
        assert run["served"] == 0, "a later run read from the source"
        for name, case in (
            ("unchanged", "Unchanged second run"),
            ("cold", "One cold node of 4"),
            ("verify", "--verify"),
        ):
            yield against(f"{case}, {shape}", run[name], "first run", run["first"])
        disk = replace(COURSE, local="disk").run(FIRST_RUN, dataset(shape, seed))
        yield against(f"To disk, {shape}", disk["first"], "to tmpfs", run["first"])


def mpi_rows(seed: str, mpich_build: Path | None) -> Rows:
    source = dataset("shards", seed)
    usual = COURSE.run(FIRST_RUN, source)["first"]
    yield against(
        "Open MPI's own TCP, shards", COURSE.run(FIRST_RUN, source, MPI="openmpi-tcp")["first"], "UCX", usual
    )
    if mpich_build:
        run = COURSE.run(f"PATH={mpich_build}/bin:$PATH; {FIRST_RUN}", source, MPI="mpich")
        yield against("MPICH, shards", run["first"], "Open MPI", usual)


def sum_rows(seed: str) -> Rows:
    for shape in ("container", "images"):
        for option, other in (("", "xxhsum -H3"), ("--md5", "md5sum")):
            if shutil.which(other.split()[0]):
                run = Rig(nodes=1).run(
                    f"""
                    datastage-sum $FROM >/dev/null
                    timed ours datastage-sum {option} $FROM
                    timed theirs find $FROM -type f -exec {other} {{}} + 2>/dev/null""",
                    FROM=dataset(shape, seed) / "data",
                )
                yield against(
                    f"datastage-sum {option}, {shape}".replace(" ,", ","), run["ours"], other, run["theirs"]
                )


def tree_rows(tree: Path) -> Rows:
    script = """
        each() { for ((n = 0; n < NODES; n++)); do on n$n cp -a $SHARED/$NAME $LOCAL & done; wait; }
        ours() { launch 2 datastage -q -r -P $SHARED/$NAME $LOCAL; }
        timed seconds $WHO
        diff -rq --no-dereference $SOURCE_DIR/$NAME $CLUSTER/n3/local/$NAME >&2"""
    ours, each = (
        COURSE.run(script, tree.parent, NAME=tree.name, WHO=who)["seconds"] for who in ("ours", "each")
    )
    yield against(f"{tree.name}, 4 nodes", ours, "cp -a on each node", each)


def width(seed: str, tree: Path, mpich_build: Path | None) -> None:
    parts = [
        one_node_rows(seed),
        start_rows(seed),
        again_rows(seed),
        mpi_rows(seed, mpich_build),
        sum_rows(seed),
        tree_rows(tree),
    ]
    table(
        "Other paths",
        ["Case", "Seconds", "Against", "Seconds", "Speed-up"],
        (row for part in parts for row in part),
    )
