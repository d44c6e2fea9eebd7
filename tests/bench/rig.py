"""Runs timed shell steps on the testbed."""

import os
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

TESTBED = Path(__file__).resolve().parents[1] / "testbed"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "testbed")

PRELUDE = r"""
set -euo pipefail
note() { echo "$1 $2"; }
# timed NAME COMMAND...: notes its wall time.
timed() {
  local name=$1 start=$EPOCHREALTIME
  shift
  "$@" >"$CLUSTER/out" </dev/null
  note "$name" "$(awk "BEGIN {print $EPOCHREALTIME - $start}")"
}
stage() { launch "$RAILS" datastage -q -r --report "$CLUSTER/report" "$@" "${FROM:-$SHARED}/data" "$LOCAL"; }
reported() { note "$1" "$(jq "$2" "$CLUSTER/report")"; }
served() { counters | sed 's/source_bytes=\([0-9]*\).*/\1/'; }
compare_copies() {
  for copy in "$CLUSTER"/n*/local/data; do diff -rq "${FROM:-$SOURCE_DIR}/data" "$copy" >&2; done
}
wipe() { for node in "$@"; do find "$CLUSTER/$node/local" -mindepth 1 -delete; done; }
"""


@dataclass(frozen=True)
class Rig:
    nodes: int = 4
    rails: int = 2
    nic_mbps: int = 0
    source_mbps: int = 0
    latency_us: int = 0
    local: str = "tmpfs"

    def run(self, script: str, source: Path | None = None, laps: int = 1, **env: object) -> dict[str, float]:
        """The median of each figure that `script` notes. Every lap has a new cluster."""
        argv = [
            TESTBED / "cluster",
            "--nodes",
            self.nodes,
            "--rails",
            self.rails,
            "--local",
            self.local,
            "--source-mbps",
            self.source_mbps,
            "--latency-us",
            self.latency_us,
            *(["--nic-mbps", self.nic_mbps] if self.nic_mbps else []),
            *(["--source", source] if source else []),
            "--",
            "bash",
            "-c",
            PRELUDE + script,
        ]
        figures: dict[str, list[float]] = defaultdict(list)
        settings = os.environ | {name: str(value) for name, value in env.items()}
        for _ in range(laps):
            out = subprocess.check_output([str(word) for word in argv], text=True, env=settings)
            for name, value in map(str.split, out.splitlines()):
                figures[name].append(float(value))
        return {name: statistics.median(values) for name, values in figures.items()}


def dataset(shape: str, seed: str) -> Path:
    """A folder whose `data` has that shape; the race keeps it in the same place."""
    root = CACHE / f"{shape}-{seed}"
    if not (root / "data").exists():
        subprocess.run([TESTBED / "dataset", shape, root / "data", seed], check=True)
    return root


def empty_job() -> str:
    """An MPI program that only starts and ends."""
    return subprocess.check_output([TESTBED / "empty-job"], text=True).strip()


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Prints Markdown, a row at a time."""
    columns = list(header)
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
