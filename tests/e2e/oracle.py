"""Judges a run by the five promises of docs/guarantees.md. It sees only the trees, never the records."""

import hashlib
import os
import stat
from collections import namedtuple
from dataclasses import dataclass, field
from pathlib import Path

Entry = namedtuple("Entry", "kind content inode mode mtime owner")


class Broken(AssertionError):
    """The first argument names the fault."""


def require(holds, fault, *details):
    if not holds:
        raise Broken(fault, *details)


def scan(root):
    """Every entry at or below `root`, by its path below that."""
    entries = {}
    pending = [(root, ".")] if os.path.lexists(root) else []
    while pending:
        path, name = pending.pop()
        status = path.lstat()
        kind, content = stat.filemode(status.st_mode)[0], None
        if kind == "d":
            pending += [(child, os.path.normpath(f"{name}/{child.name}")) for child in path.iterdir()]
        else:
            content = os.readlink(path) if kind == "l" else hashlib.sha1(path.read_bytes()).hexdigest()
        entries[name] = Entry(kind, content, status.st_ino, status.st_mode, status.st_mtime_ns, status.st_uid)
    return entries


def readable(account, path):
    """The contents of the files that a user can read, who can come as far as `path`."""
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode) and account.rights(status) & 1:
        return set().union(*(readable(account, child) for child in path.iterdir()))
    is_readable = stat.S_ISREG(status.st_mode) and status.st_size > 0 and account.rights(status) & 4
    return {hashlib.sha1(path.read_bytes()).digest()} if is_readable else set()


@dataclass
class Request:
    """What a command asks for."""
    uid: int
    source: Path  # Free of links.
    node_count: int
    removal: str  # "--delete", "--keep" or "".
    excluded: str
    is_split: bool = False
    has_origin: bool = False  # --from

    def __post_init__(self):
        self.in_source = scan(self.source)
        self.named = {path: entry for path, entry in self.in_source.items()
                      if self.excluded not in path.split("/")}


@dataclass
class Written:
    """An entry that a run made. After a failed run, it is open which source it counts as coming from."""
    entry: Entry
    sources: set = field(default_factory=set)
    is_certain: bool = True

    def is_unchanged(self, entry):
        return entry is not None and (entry.kind == self.entry.kind == "d" or entry == self.entry)


class NodeOracle:
    def __init__(self, tree):
        self.tree = tree
        self.written = {}
        self.before = {}

    def look(self):
        """Before a run. What the user has changed or removed is no longer datastage's."""
        self.before = scan(self.tree)
        self.written = {path: known for path, known in self.written.items()
                        if known.is_unchanged(self.before.get(path))}

    def leftovers(self, request):
        return {path: known for path, known in self.written.items()
                if path not in request.named and known.entry.owner == request.uid}

    def surely_wrote(self, path, uid):
        known = self.written.get(path)
        return known and known.is_certain and known.entry.owner == uid

    def is_dropped(self, path, request):
        """Whether the source has dropped it, so that several nodes must drop it too."""
        return (request.node_count > 1 and not request.removal and path not in request.in_source
                and request.source in self.written[path].sources)

    def may_refuse(self, request, status):
        """Whether the rules give this node a reason for that status."""
        leftovers = self.leftovers(request)
        if status == 3:
            return any(self.is_dropped(path, request) for path in leftovers)
        is_foreign = any(entry.owner != request.uid for entry in self.before.values() if entry.kind == "d")
        changes_kind = any((self.before[path].kind == "d") != (entry.kind == "d")
                           for path, entry in request.named.items() if path in self.before)
        has_other_source = any(known.sources != {request.source} for known in leftovers.values())
        is_unclear = has_other_source and request.node_count > 1 and not request.removal
        files = {entry.inode for entry in request.named.values() if entry.kind == "-"}
        has_too_few = request.is_split and len(files) < request.node_count
        return status == 2 and (is_foreign or changes_kind or is_unclear or has_too_few)

    def judge(self, request, succeeded, was_refused):
        after = scan(self.tree)
        require(not was_refused or after == self.before, "a refused run changed something")
        self.judge_losses(request, after)
        for path, entry in after.items():
            known_forms = [tree[path][:2] for tree in (self.before, request.named) if path in tree]
            require(entry[:2] in known_forms, "a partial entry has a final name", path)
        if succeeded:
            self.judge_success(request, after)
        self.note_writes(request, after, succeeded)

    def judge_losses(self, request, after):
        for path, entry in self.before.items():
            if path in after and after[path][:2] == entry[:2]:
                continue
            new = request.named.get(path)
            if new and path in after and (entry.kind == "l" or "d" not in (entry.kind, new.kind)):
                continue  # cp would overwrite it too.
            require(path in self.written, "an entry of the user's was lost", path)
            require(path in after or request.removal != "--keep", "--keep removed something", path)
            require(new or request.removal == "--delete" or self.is_dropped(path, request),
                    "a leftover was removed against the rule", path)

    def judge_success(self, request, after):
        for path, entry in request.named.items():
            if request.is_split and entry.kind == "-":
                continue  # See judge_shares().
            require(path in after and after[path][:2] == entry[:2], "exit 0 with a stale copy", path)
            require(after[path].owner == request.uid, "another user's entry passed as the copy", path)
        for path, known in self.leftovers(request).items():
            is_surely_dropped = self.is_dropped(path, request) and len(known.sources) == 1
            is_due = request.removal == "--delete" or is_surely_dropped
            require(not (is_due and known.is_certain and known.entry.kind != "d" and path in after),
                    "a leftover was forgotten", path)

    def note_writes(self, request, after, succeeded):
        for path, entry in after.items():
            old = self.before.get(path)
            if old is None or old[:3] != entry[:3]:
                # An equal file of the user's that only became a hard link may count as anyone's.
                replaces_users_twin = old is not None and old[:2] == entry[:2] and (
                    path not in self.written or not self.written[path].is_certain)
                sources = self.written[path].sources if path in self.written else set()
                self.written[path] = Written(entry, sources, is_certain=not replaces_users_twin)
            if path in self.written:
                self.written[path].entry = entry
            if path in self.written and path in request.named:
                known = self.written[path]
                known.sources = {request.source} | (set() if succeeded else known.sources)


def judge_shares(request, oracles):
    """After a good run with --split, and after each node has been judged."""
    trees = [scan(oracle.tree) for oracle in oracles]
    for path, entry in request.named.items():
        if entry.kind != "-":
            continue
        require(any(path in tree and tree[path][:2] == entry[:2] for tree in trees),
                "no node has a file", path)
        written = [tree[path] for oracle, tree in zip(oracles, trees)
                   if path in tree and tree[path].kind == "-" and oracle.surely_wrote(path, request.uid)]
        is_exact = len(written) <= 1 and all(copy[:2] == entry[:2] for copy in written)
        require(is_exact or request.removal == "--keep", "a node kept more than its share", path)
