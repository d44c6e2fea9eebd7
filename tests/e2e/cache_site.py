"""What the tests of --evict, --status and --remove share: small disks, models, and a stand-in for squeue."""

import fcntl
import json
import os
import subprocess
import unittest
from contextlib import ExitStack, contextmanager

from faults import Run
from harness import MIB, make_tree, run, snapshot

MODEL = {"weights-1": 2 * MIB, "sub/weights-2": 2 * MIB, "sub/config": 100}


@contextmanager
def small_disks(nodes, size, inodes=10_000):
    """Mounts a tmpfs on each node's folder. Skips the test where that cannot be done."""
    with ExitStack() as mounts:
        for node in nodes:
            options = f"size={size},nr_inodes={inodes},mode=1777"
            if run("mount", "-t", "tmpfs", "-o", options, "tmpfs", node, status=None).returncode != 0:
                raise unittest.SkipTest("needs to mount a tmpfs")
            mounts.callback(subprocess.run, ["umount", "--lazy", node])
        yield


@contextmanager
def held(path):
    """Does what `flock -s PATH COMMAND` does."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


class Cache:
    """Stages models of 4 MiB under their own names. Slurm's queue is a file that `running` writes."""

    def __init__(self, cluster, root):
        self.cluster, self.nodes, self.root = cluster, cluster.nodes, root
        self.node = self.nodes[0]
        make_tree(root, {"bin/squeue": f"#!/bin/sh\necho >>{root}/asked\nexec cat {root}/queue\n".encode()})
        (root / "bin/squeue").chmod(0o755)
        self.running()

    def running(self, *jobs):
        (self.root / "queue").write_text("".join(f"{job} RUNNING n[0-2]\n" for job in jobs))

    def source(self, name, files=None):
        path = self.root / "models" / name
        return path if path.exists() else make_tree(path, files or MODEL, seed=name)

    def start(self, *words, job=None, rules=(), env=None, on=None):
        env = {"PATH": f"{self.root}/bin:{os.environ['PATH']}", "SLURM_JOB_ID": str(job or ""), **(env or {})}
        return Run(on or self.cluster, self.root / "models", operands=words, rules=rules, env=env)

    def run(self, *words, status=0, **settings):
        return self.start(*words, **settings).finish(status)

    def stage(self, name, *options, to=None, **settings):
        return self.run("-rT", *options, self.source(name), to or name, **settings)

    def status(self, directory=".", **settings):
        result = self.run("--status", directory, "--report", "/dev/stdout", **settings)
        return json.loads(result.stdout)["copies"]

    def assert_has(self, *names):
        """Exact copies of these models on every node, and nothing else."""
        for node in self.nodes:
            assert set(os.listdir(node)) == {*names, *(f".{name}.datastage" for name in names)}, node.name
        for name in names:
            self.cluster.assert_copies(self.source(name), name)

    def trees(self):
        """All but the state directories."""
        return [{path: entry for path, entry in snapshot(node).items() if not path.startswith(".")}
                for node in self.nodes]
