"""Runs datastage under the fault shim, tests/standins/faults.cpp, which documents the rules."""

import os
import re
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from harness import DATASTAGE, Cluster, finish, snapshot, standin, start

Event = namedtuple("Event", "pid rank call action bytes path")
STATE = ".data.datastage"


class Solo(Cluster):
    """One node and no launcher, which is far quicker to start."""

    def __init__(self, root):
        super().__init__(root, ranks=(1,))

    def start(self, *args, rank_env=None, **options):
        return start([DATASTAGE, *args], env={"DATASTAGE_NODE_NAME": "n0", **(rank_env or {})},
                     cwd=self.nodes[0], **options)


class Run:
    """`datastage -rT OPTIONS SOURCE data`, under way. Reads of the source are always logged."""

    def __init__(self, cluster, source, *options, rules=(), env=None, operands=None):
        descriptor, log = tempfile.mkstemp(dir=cluster.root, suffix=".log")
        os.close(descriptor)
        self.log = Path(log)
        self.source = str(source)
        self.process = cluster.start(*options, *(operands or ["-rT", source, "data"]), rank_env={
            "LD_PRELOAD": str(standin("faults")),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            "FAULTS": "\n".join([*rules, f"call=pread path={source} do=count"]),
            "FAULTS_LOG": log, **(env or {})})

    def finish(self, status=0, **options):
        result = finish(self.process, status, **options)
        self.status, self.stdout, self.stderr = result.returncode, result.stdout, result.stderr
        return self

    def events(self, action=None):
        return [event for event in read_events(self.log) if action in (None, event.action)]

    def wait_for(self, action):
        wait_until(lambda: self.events(action) or self.process.poll() is not None)
        return self.events(action)[0]

    def go_on(self):
        """Ends the action "wait"."""
        Path(f"{self.log}.go").touch()
        return self

    def files_read(self):
        return {os.path.relpath(event.path, self.source) for event in self.events("count")}

    def source_bytes(self):
        """As requested: the last read of a large file is rounded up to a page."""
        return sum(event.bytes for event in self.events("count"))

    def moved(self):
        return int(re.search(r"^DONE .* moved=(\d+)", self.stdout, re.M)[1])

    def error(self):
        """The job's only error message."""
        messages = re.findall(r"^datastage: error.*(?:\n  likewise.*)?", self.stderr, re.M)
        assert len(messages) == 1, self.stderr
        assert "DONE" not in self.stdout
        return messages[0]

    def assert_all_ended(self):
        wait_for_ranks(self.events())


def read_events(log):
    lines = log.read_text(errors="surrogateescape").split("\n")[:-1]
    return [Event(int(pid), int(rank), call, done, int(count), path)
            for pid, rank, call, done, count, path in (line.split(" ", 5) for line in lines)]


def wait_for_ranks(events):
    def runs(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False
    wait_until(lambda: not any(runs(event.pid) for event in events if event.action == "start"))


def stage(cluster, source, *options, status=0, **settings):
    return Run(cluster, source, *options, **settings).finish(status)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def flip_byte(path, offset=0):
    """Keeps the size and the mtime."""
    status = path.stat()
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), offset)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def rot(node, name):
    """A rule under which a copy reads back damaged, as from a failing disk, though nobody has touched it."""
    return f"call=pread path={node}/data/{name} do=flip"


def assert_staged(cluster, source):
    """Exact copies, and beside them only the lock, the record and the holds of Slurm jobs."""
    cluster.assert_copies(source, "data")
    for node in cluster.nodes:
        assert sorted(os.listdir(node)) == [STATE, "data"], node.name
        assert set(os.listdir(node / STATE)) - {"holds"} == {"lock", "record"}, node.name


def assert_unpublished(cluster):
    """No copy. What the run has finished may wait in the state directory."""
    for node in cluster.nodes:
        assert set(os.listdir(node)) <= {STATE}, node.name


def assert_untouched(cluster):
    """No copy and no debris."""
    for node in cluster.nodes:
        assert list(snapshot(node)) == ["."], node.name
