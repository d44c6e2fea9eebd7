"""A seeded campaign: a random tree, layout and fault at a random moment, then a second run.

usage: campaign.py ROUNDS [FIRST_SEED]
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from faults import Solo, assert_staged, stage
from harness import KIB, MIB, Cluster, make_tree, snapshot

SIZES = [0, 1, 100, 4095, 4097] * 3 + [256 * KIB, 256 * KIB + 1, MIB, MIB + 1, 3 * MIB + 7]
ANY_CALL = "path={nodes}/ rank={rank} after={calls}"
SOURCE_READ = "call=pread path={source}/ after={few}"
CLIENT_READ = SOURCE_READ + " rank={rank}"

# Each fault's rule, and the statuses that it may cause. None stands for the launcher's own.
FAULTS = {
    "read error": (SOURCE_READ + " do=EIO", {3}),
    "source changes": (SOURCE_READ + " times=1 do=truncate value=2", {3}),
    "destination error": (ANY_CALL + " times=1 do=EIO", {4}),
    "disk full": ("call=pwrite,mkdirat,fsync,syncfs path={nodes}/ rank={rank} after={few} do=ENOSPC", {4}),
    "damage in transit": ("call=MPI_Iallgatherv rank={rank} do=flip", {5}),
    "SIGTERM or SIGINT": (ANY_CALL + " times=1 do=signal value={polite}", {5}),
    "one rank killed": (ANY_CALL + " do=signal value=9", None),
    "all ranks killed": (ANY_CALL + " do=signal-job value=9", None),
    "one rank stopped": (ANY_CALL + f" times=1 do=signal value={signal.SIGSTOP:d}", {5}),
    "hung file system": (ANY_CALL + " do=hang", {5}),
    "one client fails": (CLIENT_READ + " do=EIO", set()),
    "one client hangs": (CLIENT_READ + " do=hang", set()),
    "spare, disk fails": (ANY_CALL + " do=EIO", set()),
    "spare, disk hangs": (ANY_CALL + " do=hang", set()),
    "spare, disk slow": ("call=pwrite path={nodes}/ rank={rank} do=delay value=300", set()),
}
WITH_SPARE = {name for name in FAULTS if name.startswith("spare")}
CLIENT_FAULTS = {"one client fails", "one client hangs"}
STALLS = {"one rank stopped", "hung file system", "spare, disk hangs"}
NEED_PEERS = {"damage in transit", "one rank stopped", *CLIENT_FAULTS, *WITH_SPARE}
NEED_SOURCE_READS = {"read error", "source changes", *CLIENT_FAULTS}


def fault_of(seed):
    return list(FAULTS)[seed % len(FAULTS)]


def grow(source, dice, count):
    """Adds entries, or replaces whatever has their names."""
    for _ in range(count):
        folder = dice.choice([source, *find(source, Path.is_dir)])
        path = folder / dice.choice("abcdefghijkl")
        remove(path)
        files = find(source, Path.is_file)
        kind = dice.choice(["file"] * 5 + ["directory"] * 2 + ["sparse", "link", "hard link"])
        if kind == "directory":
            path.mkdir()
        elif kind == "link":
            path.symlink_to(".")
        elif kind == "hard link" and files:
            os.link(dice.choice(files), path)
        else:
            make_tree(folder, {path.name: dice.choice(SIZES)}, seed=dice.random())
            if kind == "sparse":
                os.truncate(path, 2 * MIB)
            path.chmod(dice.choice([0o644, 0o600, 0o444, 0o755]))


def find(root, test):
    return sorted(path for path in root.rglob("*") if test(path) and not path.is_symlink())


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def lay_out(root, nodes, dice):
    choices = dice.choice([[1], [1], [2], [1, 2]])
    ranks = [dice.choice(choices) for _ in range(nodes)]
    return Solo(root) if ranks == [1] else Cluster(root, ranks, cyclic=dice.random() < 0.5)


def play(seed, root):
    """Plays one round. Returns how the run with the fault ended.

    Where the run ends before the fault's moment, the round is played again with an earlier one."""
    for attempt, lateness in enumerate([1, 0.25, 0]):
        if ending := play_once(seed, root / str(attempt), lateness):
            return ending
    raise AssertionError("the fault never struck")


def fault_rule(name, cluster, source, dice, lateness):
    """`lateness` scales the number of calls that pass first. At 0, the fault is at rank 0's first call."""
    rank = dice.randrange(len(cluster.placement))
    return FAULTS[name][0].format(
        nodes=cluster.root, source=source, rank=rank if lateness else 0,
        calls=int(lateness * 200 * dice.random() ** 2), few=int(lateness * dice.randrange(4)),
        polite=dice.choice([2, 15]))


def play_once(seed, root, lateness):
    """Returns None if the fault did not strike."""
    dice = random.Random(seed)
    name = fault_of(seed)
    source = make_tree(root / "source", {"first": 2 * MIB}, seed)
    grow(source, dice, dice.choice([5, 10, 20, 20, 120]))
    nodes = dice.choice([2, 2, 3, 4] if name in NEED_PEERS else [1, 1, 2, 2, 3])
    cluster = lay_out(root / "nodes", nodes, dice)

    versions = [snapshot(source, attributes=False)]
    warm = [node for node in cluster.nodes if dice.random() < 0.5]
    for node in warm:
        stage(Solo(root / "nodes"), source, operands=["-rT", source, node / "data"])
    if dice.random() < 0.7 or len(warm) == nodes or (warm and name in NEED_SOURCE_READS):
        remove(dice.choice(sorted(source.iterdir())))
        grow(source, dice, 6)
        make_tree(source, {"last": 1})  # --delete refuses a source with no files.
    versions.append(snapshot(source, attributes=False))

    rule = fault_rule(name, cluster, source, dice, lateness)
    statuses = FAULTS[name][1]
    timeout = 1 if name in STALLS else 60
    needed = nodes - 1 if name in WITH_SPARE else nodes
    run = stage(cluster, source, "--delete", "--timeout", timeout, "-b", "1M", "--min-nodes", needed,
                "--good-nodes", root / "good", rules=[rule], status=None)
    run.assert_all_ended()
    struck = any(event.action not in ("start", "count") for event in run.events())
    if run.status == 0:
        good = (root / "good").read_text().split()
        assert len(good) >= needed
        for host in good:
            assert snapshot(cluster.root / host / "data") == snapshot(source), host
    else:
        assert struck or name in STALLS, run.stderr
        assert statuses is None or run.status in statuses, f"exit {run.status}: {run.stderr}"
    for node in cluster.nodes:
        found = snapshot(node / "data", attributes=False) if (node / "data").exists() else {}
        for path, entry in found.items():
            assert entry in [version.get(path) for version in versions], f"{node.name}: {path} is partial"
        assert node not in warm or versions[0].keys() & versions[1].keys() <= found.keys(), "lost an entry"

    cluster = lay_out(root / "nodes", nodes, dice)
    stage(cluster, source, "--delete")
    assert_staged(cluster, source)
    if not struck:
        return None
    return "harmless" if run.status == 0 else "failed cleanly"


def play_apart(seed):
    with tempfile.TemporaryDirectory() as root:
        try:
            ending = play(seed, Path(root).resolve())
        except Exception:
            traceback.print_exc()
            ending = "WRONG"
    print(f"seed {seed}: {fault_of(seed)}: {ending}", flush=True)
    return fault_of(seed), ending


def main(rounds, first_seed=0):
    with ThreadPoolExecutor(2) as pool:
        counts = Counter(pool.map(play_apart, range(first_seed, first_seed + rounds)))
    columns = ["failed cleanly", "harmless", "WRONG"]
    print(f"{'fault':20}", *(f"{column:>15}" for column in columns))
    for name in FAULTS:
        print(f"{name:20}", *(f"{counts[name, column]:15}" for column in columns))
    return any(counts[name, "WRONG"] for name in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
