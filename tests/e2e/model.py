"""A seeded model test: histories of runs, changes to the sources and a user's edits, judged after each run.

usage: model.py STEPS [FIRST_SEED] [--plain | --cache]

--cache plays the histories of cache_model.py, in which jobs overlap on small disks.
--plain leaves out the options that the first release lacks, so that it can be judged.
"""

import os
import random
import shutil
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import cache_model
from campaign import remove
from faults import STATE, read_events, wait_for_ranks
from harness import KIB, MIB, Cluster, finish
from oracle import Broken, NodeOracle, Request, judge_shares, readable, require, scan
from users import ALICE, BOB, CAROL, IS_ROOT, PROJECT, STAFF, STRANGER, public_site

STEPS_PER_HISTORY = 40
NAMES = "abcd"
SIZES = [0, 10, 10, 10, 300 * KIB, MIB + 1]  # Few, so that different files often look alike.
ANY_CALL = "path={nodes}/ rank={rank} after={calls} times=1"
PUBLISHING = "call=renameat,renameat2 path={node}/data times=1"

# Each fault's rule, and the status that it must cause. None stands for the launcher's own.
FAULTS = {
    "SIGTERM": (ANY_CALL + " do=signal value=15", 5),
    "SIGKILL": (ANY_CALL + " do=signal-job value=9", None),
    "destination error": (ANY_CALL + " do=EIO", 4),
    "read error": ("call=pread path={source}/ after=1 do=EIO", 3),
    "SIGKILL while publishing": (PUBLISHING + " do=signal-job value=9", None),
    "error while publishing": (PUBLISHING + " do=EIO", 4),
    "one client fails": ("call=pread path={source}/ rank={rank} do=EIO", 3),
    "a spare node's disk fails": ("path={node}/ after={calls} do=EIO", 4),
}
# With several nodes, a run must succeed in spite of these.
SURVIVABLE = {"one client fails", "a spare node's disk fails"}


class History:
    def __init__(self, site, seed, plain=False):
        self.site, self.plain = site, plain
        self.dice = random.Random(seed)
        self.counts = Counter()
        self.story = []
        self.shared = site.scratch("shared")
        self.sources = [self.shared / "v1", self.shared / "v2", self.shared / "private/v3"]
        for source in self.sources:
            source.mkdir(parents=True)
            for _ in range(6):
                self.add_entry(source)
        (self.shared / "private").chmod(0o700)
        ALICE.own(self.shared / "private")
        self.current = self.shared / "current"
        self.current.symlink_to("v1")
        self.nodes = [site.scratch(f"nodes/n{number}") for number in range(3)]
        self.oracles = {node: NodeOracle(node / "data") for node in self.nodes}
        self.usual_source = self.dice.choice([*self.sources, self.current])

    def step(self):
        self.dice.choices([self.run, self.change_source, self.edit_copy], [9, 7, 4])[0]()
        self.counts["steps"] += 1

    def tell(self, kind, *words):
        self.counts[kind] += 1
        self.story.append(" ".join(map(str, [kind + ":", *words])))

    def pick(self, root, kinds):
        paths = sorted(path for path, entry in scan(root).items() if entry.kind in kinds and path != ".")
        return root / self.dice.choice(paths) if paths else None

    def give(self, path, uid):
        if IS_ROOT:
            os.lchown(path, uid, self.dice.choice([STAFF, PROJECT]))

    def write(self, path, size=None):
        path.write_bytes(self.dice.randbytes(self.dice.choice(SIZES) if size is None else size))
        if self.dice.random() < 0.7:
            os.utime(path, (1, 1))

    def new_place(self, root):
        folder = self.dice.choice([root, self.pick(root, "d") or root])
        path = folder / self.dice.choice(NAMES)
        remove(path)
        return path

    def add_entry(self, source):
        path = self.new_place(source)
        kind = self.dice.choice(["file"] * 6 + ["directory"] * 2 + ["link", "hard link"])
        if kind == "directory":
            path.mkdir(self.dice.choice([0o755, 0o755, 0o750, 0o700]))
        elif kind == "link":
            path.symlink_to(self.dice.choice([".", "gone"]))
        elif kind == "hard link" and (first := self.pick(source, "-")):
            os.link(first, path)
        else:
            self.write(path)
            path.chmod(self.dice.choice([0o644, 0o644, 0o644, 0o640, 0o600]))
        self.give(path, ALICE.uid)
        return path

    def change_source(self):
        source = self.dice.choice([self.usual_source.resolve()] * 2 + self.sources)
        change = self.dice.choice(["add"] * 3 + ["drop", "rewrite", "rename over"] * 2
                                  + ["chmod", "retarget", "swap", "empty"])
        path = self.pick(source, "-" if change in ("rewrite", "rename over") else "-d")
        if change == "add" or path is None:
            change, path = "add", self.add_entry(source)
        elif change == "drop":
            remove(path)
        elif change in ("rewrite", "rename over"):
            before = path.stat()
            new = path if change == "rewrite" else source / "new"
            self.write(new, before.st_size)
            os.utime(new, ns=(before.st_atime_ns, before.st_mtime_ns))
            self.give(new, ALICE.uid)
            new.rename(path)
        elif change == "chmod":
            path.chmod(self.dice.choice([0o755, 0o750, 0o700]) & (0o777 if path.is_dir() else 0o666))
        elif change == "retarget":
            self.current.unlink()
            self.current.symlink_to(path := source)
        elif change == "swap":
            first, second = self.sources[:2]
            spare = first.rename(self.shared / "spare")
            second.rename(first)
            spare.rename(second)
        else:
            for child in list(source.iterdir()):
                remove(child)
        self.tell("source changes", change, path)

    def edit_copy(self):
        node = self.dice.choice(self.nodes)
        tree = node / "data"
        edit = self.dice.choice(["add", "add", "edit", "edit", "delete", "close", "copy by hand",
                                 "remove copy", "wipe"])
        path = self.pick(tree, {"edit": "-", "close": "d"}.get(edit, "-dl"))
        if edit in ("remove copy", "wipe", "copy by hand") or path is None:
            for path in [tree, *(node.glob(STATE + "*") if edit == "wipe" else [])]:
                remove(path)
            self.oracles[node].look()
            if edit == "copy by hand":
                ALICE.own(shutil.copytree(self.usual_source, tree, symlinks=True))
        elif edit == "add":
            path = self.new_place(tree)
            self.oracles[node].look()
            self.write(path)
            self.give(path, tree.stat().st_uid)
        elif edit == "edit":
            self.write(path, path.stat().st_size or 1)
        elif edit == "close":
            path.chmod(0o700)
        else:
            remove(path)
        self.oracles[node].look()
        self.tell("edits", edit, path)

    def choose_command(self):
        dice = self.dice
        source = dice.choice([self.usual_source] * 8 + [*self.sources, self.current])
        removal = "" if self.plain else dice.choice(["", "", "", "--delete", "--keep"])
        excluded = dice.choice([""] * 12 + list(NAMES))
        words = [*filter(None, [removal]), *(["--exclude", excluded] if excluded else []),
                 *dice.choice([[]] * 15 + [["-f"]]),
                 *dice.choice([["-rT", source]] * 4 + [["-r", f"{source}/."]]), "data"]
        account = BOB if IS_ROOT and dice.random() < 0.04 else ALICE
        nodes = dice.choice([[node] for node in self.nodes] + [self.nodes[:2], self.nodes])
        has_peers = len(nodes) > 1 and not self.plain
        split = ["--split", f"--seed={dice.randrange(3)}"] if has_peers and dice.random() < 0.4 else []
        origin = [f"--from={dice.choice(nodes).name}"] if has_peers and dice.random() < 0.25 else []
        request = Request(account.uid, source.resolve(), len(nodes), removal, excluded,
                          bool(split), bool(origin))
        return account, nodes, [*split, *origin, *words], request

    def run(self):
        command = self.choose_command()
        fault = self.dice.choice([None] * 14 + list(FAULTS))
        status, events = self.launch(*command, fault)
        if "-f" in command[2] or self.dice.random() < 0.5:
            return
        is_complete = status == 0 and not (fault and "spare" in fault)
        if is_complete or (fault and "publishing" in fault and struck(events)):
            _, events = self.launch(*command, None)
            read = [event.path for event in events if event.action == "count"]
            require(not read, "finished work was done again", read)
            self.counts["runs that had to read nothing"] += 1

    def launch(self, account, nodes, words, request, fault):
        """Runs the command with a new layout of ranks, and judges it."""
        ranks = [self.dice.choice([1, 1, 2]) for _ in nodes] if len(nodes) > 1 else [1]
        rule = FAULTS[fault][0] if fault else ""
        rule = rule.format(nodes=nodes[0].parent, node=self.dice.choice(nodes), source=request.source,
                           rank=self.dice.randrange(sum(ranks)), calls=self.dice.randrange(150))
        log = self.site.scratch("logs") / str(len(self.story))
        env = {"LD_PRELOAD": self.site.tools / "libfaults.so", "FAULTS_LOG": log,
               "FAULTS": "\n".join(filter(None, [rule, f"call=pread path={request.source}/ do=count"]))}
        others = [other for other in (BOB, CAROL, STRANGER) if other != account]
        known = {other: readable(other, self.shared) | readable(other, nodes[0].parent) for other in others}
        for node in nodes:
            self.oracles[node].look()

        cluster = Cluster(nodes[0].parent, ranks) if len(nodes) > 1 else None
        has_spare = cluster and fault and "spare" in fault and not self.plain
        bad_list = self.site.scratch("logs") / f"{log.name}.bad"
        if has_spare:
            words = [f"--min-nodes={len(nodes) - 1}", f"--bad-nodes={bad_list}", *words]
        process = self.site.start(account, *words, cluster=cluster, rank_env=env, cwd=nodes[0])
        result = finish(process, status=None)
        events = read_events(log)
        self.tell("runs", account.uid, [node.name for node in nodes], ranks, *words, rule, "->",
                  result.returncode, result.stderr[:400])
        wait_for_ranks(events)
        self.judge_status(account, nodes, request, result.returncode, fault if struck(events) else None)
        dropped = bad_list.read_text().split() if has_spare else []
        require(len(dropped) <= struck(events), "a sound node was listed as bad", dropped)
        self.counts["nodes that dropped out"] += len(dropped)
        for node in nodes:
            succeeded = result.returncode == 0 and node.name not in dropped
            self.oracles[node].judge(request, succeeded, was_refused=not succeeded and not struck(events))
        if request.is_split and result.returncode == 0:
            judge_shares(request, [self.oracles[node] for node in nodes if node.name not in dropped])
            self.counts["good runs with --split"] += 1
        self.counts["good runs with --from"] += request.has_origin and result.returncode == 0
        for other in others:
            require(readable(other, nodes[0].parent) <= known[other], "data was exposed", other.uid)
        return result.returncode, events

    def judge_status(self, account, nodes, request, status, fault):
        if fault:
            self.counts[f"faults that struck: {fault}"] += 1
        has_stand_in = len(nodes) > 1 and not request.has_origin and not self.plain
        may_end_run = fault and not (fault in SURVIVABLE and has_stand_in)
        if status == 0 or (may_end_run and FAULTS[fault][1] in (status, None)):
            self.counts["runs that succeeded" if status == 0 else "runs that a fault ended"] += 1
            return
        has_no_files = all(entry.kind != "-" for entry in request.named.values())
        source_is_bad = account == BOB or (request.removal == "--delete" and has_no_files)
        has_reason = any(self.oracles[node].may_refuse(request, status) for node in nodes)
        require(has_reason or (status == 3 and source_is_bad), f"exit {status} without a reason")
        self.counts["runs that were refused"] += 1


def struck(events):
    return any(event.action not in ("start", "count") for event in events)


def play(seed, plain=False):
    """Plays one history, and returns its counts. Raises Broken, with the story as the last argument."""
    with public_site() as site:
        history = History(site, seed, plain)
        try:
            for _ in range(STEPS_PER_HISTORY):
                history.step()
        except Broken as broken:
            raise Broken(*broken.args, "\n".join(history.story)) from None
        return history.counts


def play_apart(seed, player):
    try:
        return player(seed)
    except Broken as broken:
        print(f"seed {seed}:", *broken.args, sep="\n", flush=True)
        return Counter({f"WRONG: {broken.args[0]}": 1})
    except Exception:
        print(f"seed {seed}:", traceback.format_exc(), flush=True)
        return Counter({"WRONG: the history could not be played": 1})


def main(player, steps, first_seed=0):
    seeds = range(first_seed, first_seed + -(-steps // STEPS_PER_HISTORY))
    with ProcessPoolExecutor(2) as pool:
        counts = sum(pool.map(partial(play_apart, player=player), seeds), Counter())
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    return any(name.startswith("WRONG") for name in counts)


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if not word.startswith("--")]
    if "--cache" in sys.argv:
        sys.exit(main(partial(cache_model.play, steps=STEPS_PER_HISTORY), *numbers))
    sys.exit(main(partial(play, plain="--plain" in sys.argv), *numbers))
