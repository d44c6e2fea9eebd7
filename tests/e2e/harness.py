"""Runs the built programs as users do, on simulated nodes, and compares trees byte by byte."""

import hashlib
import os
import random
import re
import shutil
import stat
import subprocess
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("DATASTAGE_BUILD", TESTS.parent / "build")).resolve()
BIN = BUILD / "bin"
DATASTAGE = BIN / "datastage"
MPIEXEC = os.environ.get("MPIEXEC", "mpiexec").split()
IS_MPICH = "HYDRA" in subprocess.run([MPIEXEC[0], "--version"], capture_output=True, text=True).stdout
LAUNCH_ENV = dict(re.findall(r"^export (\w+)=(.*)$", (TESTS / "launch-env.sh").read_text(), re.M))
KIB, MIB = 1 << 10, 1 << 20


def standin(name):
    """The library built from tests/standins/NAME.cpp."""
    return BUILD / "tests" / f"lib{name}.so"


def start(argv, env=None, **options):
    return subprocess.Popen(
        [str(word) for word in argv], env={**os.environ, **LAUNCH_ENV, **(env or {})},
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        text=True, errors="surrogateescape", **options)


def finish(process, status=0, timeout=90):
    """Waits for the process and checks its exit status, unless that is None."""
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()
        raise AssertionError(f"hung: {process.args}\n{process.communicate(timeout=20)[1]}") from None
    assert "Sanitizer" not in err and "runtime error" not in err, err
    assert status in (None, process.returncode), f"exit {process.returncode}, not {status}\n{out}{err}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*argv, status=0, **options):
    return finish(start(argv, **options), status)


def strace(log, path, call, injection):
    """The start of a command under which `call` on `path` suffers `injection`. Skips the test without one."""
    if run("sh", "-c", "strace -o /dev/null true", status=None).returncode != 0:
        raise unittest.SkipTest("needs strace")  # The campaign imports this file without pytest.
    return ["strace", "-fo", log, "-P", path, "-e", f"trace={call}", "-e", f"inject={call}:{injection}",
            "-E", "ASAN_OPTIONS=detect_leaks=0"]


def on_testbed(script, *options, status=0, mpi="openmpi", cwd=None):
    """Runs a script on the head of a cluster, with the MPI that the programs were built for."""
    if run("unshare", "--net", "--mount", "true", status=None).returncode != 0:
        raise unittest.SkipTest("the testbed needs root")
    is_the_systems = os.path.realpath(shutil.which(MPIEXEC[0])).startswith("/usr/bin/")
    if not is_the_systems or (IS_MPICH and mpi != "openmpi"):
        raise unittest.SkipTest("the testbed launches the system's MPI")
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "MPI": "mpich" if IS_MPICH else mpi,
           "FAULTS_LIBRARY": str(standin("faults"))}
    return run(TESTS / "testbed/cluster", *options, "--", "bash", "-ec", script, env=env, status=status,
               cwd=cwd).stdout


class Cluster:
    """Simulated nodes n0, n1, ... under `root`. A relative destination lies in each node's own folder."""

    def __init__(self, root, ranks=(2, 2, 2), cyclic=False):
        slots = [(node, slot) for node, count in enumerate(ranks) for slot in range(count)]
        if cyclic:
            slots.sort(key=lambda pair: pair[::-1])
        self.root = Path(root)
        self.placement = [f"n{node}" for node, _ in slots]
        self.nodes = [self.root / f"n{node}" for node in range(len(ranks))]
        for node in self.nodes:
            node.mkdir(parents=True, exist_ok=True)

    def launcher(self):
        return [*MPIEXEC, "-n", len(self.placement), TESTS / "simulate-node", self.root,
                ",".join(self.placement)]

    def start(self, *args, rank_env=None, **options):
        """`rank_env` reaches the ranks but not the launcher, as LD_PRELOAD must."""
        settings = [f"{name}={value}" for name, value in (rank_env or {}).items()]
        return start([*self.launcher(), "env", *settings, DATASTAGE, *args], **options)

    def run(self, *args, status=0, **options):
        return finish(self.start(*args, **options), status)

    def assert_copies(self, source, path):
        expected = snapshot(source)
        for node in self.nodes:
            assert snapshot(node / path) == expected, node.name


def make_tree(root, files, seed=1):
    """`files` maps each path to its bytes, to a size for random bytes, or to None for a directory."""
    generator = random.Random(seed)
    for name, content in files.items():
        path = Path(root, name)
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(generator.randbytes(content) if isinstance(content, int) else content)
    return Path(root)


def snapshot(root, attributes=True):
    """Every entry at or below `root`: its type, its content or target, and its mode and mtime."""
    entries = {}
    pending = [Path(root)]
    while pending:
        path = pending.pop()
        status = path.lstat()
        content = None
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        elif stat.S_ISDIR(status.st_mode):
            pending += path.iterdir()
        elif stat.S_ISREG(status.st_mode):
            digest = hashlib.sha1()
            with path.open("rb") as file:
                while chunk := file.read(MIB):
                    digest.update(chunk)
            content = (status.st_size, digest.hexdigest())
        extra = (oct(stat.S_IMODE(status.st_mode)), status.st_mtime_ns) if attributes else ()
        entries[str(path.relative_to(root))] = (stat.filemode(status.st_mode)[0], content, *extra)
    return entries
