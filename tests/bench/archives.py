"""--unpack on one node against GNU tar, and its memory at ten times the size."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rig import Rig, dataset, table

LAPS = 3

# How to make the archive, and how to unpack it without datastage.
FORMATS = {
    "tar": ("tar -cf $ARCHIVE data", "tar -xf $ARCHIVE"),
    "gzip": ("tar -I 'pigz -1' -cf $ARCHIVE data", "tar -I pigz -xf $ARCHIVE"),
    "zstd": ("tar -I 'zstd -T0' -cf $ARCHIVE data", "tar --zstd -xf $ARCHIVE"),
    "zip": ("zip -qry1 $ARCHIVE data", "unzip -q $ARCHIVE"),
}

ONE_NODE = """
cd $CLUSTER/n0/local
for ((lap = 0; lap < LAPS; lap++)); do
  wipe n0
  timed theirs eval "$THEIRS"
  wipe n0
  timed ours datastage -q --unpack $ARCHIVE .
done
diff -rq --no-dereference $DATA/data data >&2
"""

MEMORY = """
launch 1 datastage -q --report $CLUSTER/report --memory 64M --unpack $ARCHIVE $LOCAL >/dev/null
reported memory '[.nodes[].peak_memory_bytes] | max'
"""


def speed_rows(seed: str, folder: str) -> Iterator[list[object]]:
    archive = Path(folder, "archive.any")
    for shape in ("environment", "images", "checkpoint"):
        source = dataset(shape, seed)
        for name, (make, theirs) in FORMATS.items():
            subprocess.run(make.replace("$ARCHIVE", str(archive)), shell=True, cwd=source, check=True)
            run = Rig(nodes=1).run(ONE_NODE, ARCHIVE=archive, THEIRS=theirs, DATA=source, LAPS=LAPS)
            archive.unlink()
            yield [shape, name, run["ours"], run["theirs"], run["theirs"] / run["ours"]]


def memory_rows(seed: str, folder: str) -> Iterator[list[object]]:
    archive = Path(folder, "repeated.tar.zst")
    content = next((dataset("checkpoint", seed) / "data").iterdir())
    for count in (1, 10):
        with tempfile.TemporaryDirectory() as links:
            for number in range(count):
                Path(links, str(number)).symlink_to(content)
            subprocess.run(["tar", "-I", "zstd -T0 --fast", "-h", "--hard-dereference", "-cf", archive, "."],
                           cwd=links, check=True)
        run = Rig(nodes=2, rails=1, local="disk").run(MEMORY, ARCHIVE=archive)
        yield [count * content.stat().st_size / 1e9, round(run["memory"] / (1 << 20))]


def archives(seed: str) -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        table("One node, from the page cache to tmpfs",
              ["Data", "Format", "datastage (s)", "tar or unzip (s)", "Speed-up"], speed_rows(seed, folder))
        table("Memory of a rank with --memory 64M", ["GB", "MiB"], memory_rows(seed, folder))
