"""Prints the tables of docs/performance.md. Every copy that is timed is also compared with its source."""

import argparse
import os
from pathlib import Path

from archives import archives
from race import race
from scale import control, model, scale
from shares import shares
from uneven import uneven
from width import width

PARTS = ("race", "uneven", "shares", "archives", "scale", "control", "model", "width")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), default=PARTS)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seed", default="1")
    parser.add_argument("--peers", help="comma-separated contenders of the race; default: all on PATH")
    parser.add_argument("--tree", type=Path, default=Path("/usr/include"), help="a real tree to stage")
    parser.add_argument("--mpich-build", type=Path, help="a build folder made with MPICXX=mpicxx.mpich")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if os.geteuid() != 0:
        parser.error("the testbed needs root")

    build = args.build.resolve()
    os.environ["PATH"] = f"{build / 'bin'}:{os.environ['PATH']}"
    if "race" in args.parts:
        race(args.seed, args.peers, build / "race.svg")
    if "uneven" in args.parts:
        uneven(args.seed)
    if "shares" in args.parts:
        shares(args.seed)
    if "archives" in args.parts:
        archives(args.seed)
    if "scale" in args.parts:
        scale(args.seed, build)
    if "control" in args.parts:
        control(build)
    if "model" in args.parts:
        model(args.seed)
    if "width" in args.parts:
        width(args.seed, args.tree.resolve(), args.mpich_build and args.mpich_build.resolve())


if __name__ == "__main__":
    main()
