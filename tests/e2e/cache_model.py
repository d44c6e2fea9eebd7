"""The model test for a disk that is a cache: jobs overlap, evict, replace and remove, and some are killed.

As in oracle.py, the judge sees only the trees and what the commands say, never the records.
"""

import random
import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cache_site import Cache, held, small_disks
from faults import Solo, flip_byte
from harness import KIB, MIB, Cluster
from oracle import Broken, require, scan

NAMES = "abcde"
FILES = ["large", "sub/large", "sub/small"]
SIZES = [(MIB + 1, MIB, 10), (MIB + 1, MIB, 10), (2 * MIB, 300 * KIB, 0), (3 * MIB, 2 * MIB, 10)]
DISK_BYTES = 8 * MIB
SLACK_BYTES = 400 * KIB  # For records and journals.


def files_in(tree):
    return {path: entry.content for path, entry in scan(tree).items() if entry.kind == "-"}


def size_of(tree, paths):
    return sum((tree / path).stat().st_size for path in paths)


@dataclass
class Command:
    name: str
    source: Path  # None for --remove.
    options: list
    nodes: list
    job: int  # 0 outside of Slurm.
    is_doomed: bool
    status: int = None
    said: str = ""

    def words(self):
        return ["-rT", *self.options, self.source, self.name] if self.source else ["--remove", self.name]


class CacheHistory:
    def __init__(self, cache, seed, exits):
        self.cache, self.dice, self.exits = cache, random.Random(seed), exits
        self.first_alone = Solo(cache.cluster.root)
        self.counts, self.story = Counter(), []
        self.sources = [cache.source(f"v{at}", dict(zip(FILES, sizes))) for at, sizes in enumerate(SIZES)]
        self.trees = [node / name for node in cache.nodes for name in NAMES]
        self.jobs, self.last_job = [], 0
        self.holders = defaultdict(set)  # By tree, the jobs that surely hold it.
        self.touchers = defaultdict(set)  # Likewise those that may.
        self.flocks = {}
        self.own_files = defaultdict(dict)  # By tree, what the user has written.
        self.last_use = {}  # By tree, where that is certain.

    def step(self):
        self.dice.choices([self.run, self.start_or_end_job, self.flock, self.edit], [12, 4, 2, 2])[0]()
        self.counts["steps"] += 1

    def start_or_end_job(self):
        if len(self.jobs) > self.dice.randrange(3):
            self.jobs.remove(self.dice.choice(self.jobs))
        else:
            self.last_job += 1
            self.jobs.append(self.last_job)
        self.cache.running(*self.jobs)
        self.story.append(f"running: {self.jobs}")

    def flock(self):
        if self.flocks:
            self.flocks.popitem()[1].close()
        elif present := [tree for tree in self.trees if tree.exists()]:
            tree = self.dice.choice(present)
            self.flocks[tree] = self.exits.enter_context(ExitStack())
            self.flocks[tree].enter_context(held(tree))
        self.story.append(f"flocks: {list(self.flocks)}")

    def edit(self):
        tree = self.dice.choice([tree for tree in self.trees if tree.exists()] or self.trees)
        path = self.dice.choice(["notes", "large"])
        if path == "large" and path in files_in(tree) and path not in self.own_files[tree]:
            flip_byte(tree / path, self.dice.randrange(MIB))
        elif path == "notes" and tree.exists():
            (tree / path).touch()
        else:
            return
        self.own_files[tree][path] = files_in(tree)[path]
        self.counts["edits"] += 1
        self.story.append(f"edit: {tree / path}")

    def choose_command(self, job):
        dice = self.dice
        name = dice.choice(NAMES)
        usual = self.sources[NAMES.index(name) % len(self.sources)]
        source = dice.choice([usual] * 8 + self.sources + [None] * 2)
        options = ["--evict"] * (dice.random() < 0.9) + ["--delete"] * (dice.random() < 0.5)
        nodes = self.cache.nodes if dice.random() < 0.25 else self.cache.nodes[:1]
        return Command(name, source, options if source else [], nodes, job, is_doomed=dice.random() < 0.15)

    def start(self, command):
        calls = self.dice.randrange(400)
        kill = self.dice.choice([f"after={calls}", f"call=unlinkat after={calls % 9}"])
        rules = [f"path=/nodes/ {kill} do=signal-job value=9"] * command.is_doomed
        rules.append(f"call=pwrite,unlinkat,mkdirat do=delay value={self.dice.choice([0, 0, 3])}")
        return self.cache.start(*command.words(), job=command.job, rules=rules,
                                on=self.first_alone if len(command.nodes) == 1 else None)

    def run(self):
        jobs = self.dice.sample([*self.jobs, 0, 0, 0], self.dice.choice([1, 1, 2, 3]))
        commands = [self.choose_command(job) for job in jobs]
        before = {tree: files_in(tree) for tree in self.trees}
        free = {node: shutil.disk_usage(node).free for node in self.cache.nodes}
        for command, process in [(command, self.start(command)) for command in commands]:
            process.finish(None).assert_all_ended()
            command.status, command.said = process.status, process.stderr
            command.is_doomed = bool(process.events("signal-job"))
            self.story.append(f"{len(commands)} at once: {command}")
            self.counts["commands"] += 1
            self.counts["commands that overlapped"] += len(commands) > 1
            ending = "were killed" if command.is_doomed else f"exited with {command.status}"
            self.counts[f"commands that {ending}"] += 1
            self.counts["evictions"] += command.said.count("datastage: evicted")
            self.counts["old versions removed first"] += "removing the old version" in command.said
        after = {tree: files_in(tree) for tree in self.trees}
        for tree in self.trees:
            self.judge_tree(tree, commands, before[tree], after[tree])
        for command in commands:
            self.judge_command(command, commands, before, after)
        if len(commands) == 1 and "--evict" in commands[0].options and not commands[0].is_doomed:
            self.judge_eviction(commands[0], before, after, free)
        self.note_uses(commands, after)
        self.judge_status(after)

    def users(self, tree, jobs_by_tree):
        return (jobs_by_tree[tree] & set(self.jobs)) | ({"flock"} if tree in self.flocks else set())

    def judge_tree(self, tree, commands, before, after):
        here = [command for command in commands if tree.parent in command.nodes]
        aimed = [command for command in here if command.name == tree.name]
        for path, content in self.own_files[tree].items():
            is_overwritten = path in FILES and any(command.source for command in aimed)
            require(after.get(path) == content or is_overwritten, "a file of the user's was lost", tree, path)
        for path, content in after.items():
            versions = [files_in(source).get(path) for source in self.sources]
            require(content in [before.get(path), *versions], "a partial file has a final name", tree / path)
        if before.items() <= after.items():
            return
        users = self.users(tree, self.holders)
        is_by_holder = any(users == {command.job} for command in aimed)
        require(not users or is_by_holder, "a copy in use was changed", tree)
        evictors = [command for command in here if "--evict" in command.options]
        is_named = any(command.is_doomed or f"'{tree.name}' (" in command.said for command in evictors)
        require(aimed or is_named, "a copy went without a word", tree)

    def judge_command(self, command, commands, before, after):
        if command.is_doomed:
            return
        trees = [node / command.name for node in command.nodes]
        rivals = [other for other in commands if other is not command]
        require(command.status in (0, 2, 4), f"exit {command.status} without a reason")
        if "in use by" in command.said and command.status == 2:
            has_user = any(self.users(tree, self.touchers) - {command.job} for tree in trees)
            require(has_user or rivals, "a hold outlasted its job")
        elif command.source:
            require(command.status != 2, "exit 2 without a reason")
        if command.source and command.status == 0 and (command.job or not rivals):
            wanted = files_in(command.source).items()
            require(all(wanted <= after[tree].items() for tree in trees), "exit 0 with a stale copy")
        if not command.source and command.status == 0 and not rivals:
            require(all(after[tree] == self.own_files[tree] for tree in trees), "--remove left a file")
        # A file that keeps its size gets room only if it turns out to need it.
        is_new = not any(map(before.get, trees)) and all(other.name != command.name for other in rivals)
        if is_new and all("--evict" in other.options for other in commands if other.source):
            require("No space left" not in command.said, "the disk was overfilled")

    def judge_eviction(self, command, before, after, free):
        """Of a command that ran alone."""
        needed = size_of(command.source, FILES)
        would_fit = True
        for node in command.nodes:
            others = [node / name for name in NAMES if name != command.name]
            evicted = [tree for tree in others if before[tree] != after[tree]]
            require(not (evicted and "evicting would free only" in command.said), "evicted in vain", evicted)
            spare = {tree: size_of(tree, set(after[tree]) - set(self.own_files[tree]))
                     for tree in others if not self.users(tree, self.touchers)}
            would_fit &= free[node] + sum(spare.values()) > needed + SLACK_BYTES
            latest = max((self.last_use.get(tree, 0) for tree in evicted), default=0)
            older = [tree for tree in spare if spare[tree] and self.last_use.get(tree, latest) < latest]
            require(not older, "a more recently used copy was evicted", evicted, older)
        require(command.status != 4 or not would_fit, "room could have been made")

    def note_uses(self, commands, after):
        for tree in self.trees:
            self.own_files[tree] = {path: content for path, content in self.own_files[tree].items()
                                    if after[tree].get(path) == content}
        for command in commands:
            for tree in (node / command.name for node in command.nodes):
                self.last_use.pop(tree, None)
                self.touchers[tree].add(command.job)
                if not command.source:
                    self.holders[tree].discard(command.job)
                elif command.status == 0:
                    self.holders[tree].add(command.job)
                if command.source and command.status == 0 and len(commands) == 1:
                    self.last_use[tree] = self.counts["commands"]

    def judge_status(self, after):
        listed = {self.cache.node / copy["path"]: copy for copy in self.cache.status(on=self.first_alone)}
        for tree, copy in listed.items():
            has_source = copy["whole"] and files_in(Path(copy["sources"][0])).items() <= after[tree].items()
            require(has_source == copy["whole"], "a damaged copy is listed as whole", tree)
            require(copy["in_use"] or not self.users(tree, self.holders), "a hold is not listed", tree)
            require(not copy["in_use"] or self.users(tree, self.touchers), "a hold outlasted its job", tree)
        for tree in (self.cache.node / name for name in NAMES):
            require(tree in listed or after[tree] == self.own_files[tree], "a copy is not listed", tree)


def play(seed, steps):
    """Plays one history, and returns its counts. Raises Broken, with the story as the last argument."""
    with ExitStack() as exits:
        root = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="datastage-cache-"))).resolve()
        cluster = Cluster(root / "nodes", ranks=(2, 1) if seed % 2 else (2, 2))
        exits.enter_context(small_disks(cluster.nodes, DISK_BYTES))
        history = CacheHistory(Cache(cluster, root), seed, exits)
        try:
            for _ in range(steps):
                history.step()
        except Broken as broken:
            raise Broken(*broken.args, "\n".join(history.story)) from None
        return history.counts
