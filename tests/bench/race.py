"""The courses against the peers on PATH, as a table and a chart."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from rig import TESTBED, table

COURSES = ("storage", "fabric", "shards", "images", "wide", "straggler", "archive", "uncapped")


@dataclass
class Standing:
    floor: float
    seconds: dict[str, float] = field(default_factory=dict)
    source_bytes_per_byte: float = 0
    net_of_floor: float = 0

    def best_peer(self) -> tuple[str, float]:
        peers = [(who, seconds) for who, seconds in self.seconds.items() if who != "datastage"]
        return min(peers, key=lambda peer: peer[1], default=("none", float("nan")))


def run_course(name: str, seed: str, peers: str | None) -> Standing:
    only = ["--only", f"datastage,{peers}"] if peers is not None else []
    out = subprocess.check_output([str(TESTBED / "race"), name, "--seed", seed, *only], text=True)
    course, *results = map(json.loads, out.splitlines())
    standing = Standing(course["floor_seconds"])
    for result in results:
        if result["result"] == "ok":
            standing.seconds[result["who"]] = result["seconds"]
        if result["who"] == "datastage":
            standing.source_bytes_per_byte = result["source_bytes_per_byte"]
            standing.net_of_floor = result["net_of_floor"]
    return standing


def chart(standings: dict[str, Standing]) -> str:
    left, scale = 90, 470 / max(
        max(one.seconds["datastage"], one.best_peer()[1]) for one in standings.values()
    )
    height = 50 + 52 * len(standings)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif"'
        ' font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="22">Wall seconds, launch included. The black mark is the physical floor.</text>',
    ]
    for row, (name, standing) in enumerate(standings.items()):
        top = 42 + 52 * row
        parts.append(f'<text x="10" y="{top + 24}" font-weight="bold">{name}</text>')
        bars = [("datastage", standing.seconds["datastage"], "#1f6feb"), (*standing.best_peer(), "#afb8c1")]
        for y, (who, seconds, colour) in zip((top, top + 20), bars):
            length = seconds * scale
            if who != "none":
                parts.append(
                    f'<rect x="{left}" y="{y}" width="{length:.0f}" height="18" fill="{colour}"/>'
                    f'<text x="{left + length + 6:.0f}" y="{y + 14}">{seconds:.1f} {who}</text>'
                )
        if standing.floor:
            parts.append(
                f'<rect x="{left + standing.floor * scale:.0f}" y="{top - 3}" width="2" height="44"/>'
            )
    return "\n".join([*parts, "</svg>\n"])


def race(seed: str, peers: str | None, picture: Path) -> None:
    standings: dict[str, Standing] = {}

    def row(name: str) -> list[object]:
        standing = standings[name] = run_course(name, seed, peers)
        ours, (peer, theirs) = standing.seconds["datastage"], standing.best_peer()
        return [
            name,
            standing.floor,
            ours,
            standing.floor / ours,
            standing.net_of_floor,
            standing.source_bytes_per_byte,
            peer,
            theirs,
            theirs / ours,
        ]

    table(
        "The race",
        [
            "Course",
            "Floor (s)",
            "datastage (s)",
            "Of floor",
            "Net of floor",
            "Source bytes per byte",
            "Best peer",
            "Its time (s)",
            "Speed-up",
        ],
        map(row, COURSES),
    )
    picture.write_text(chart(standings))
