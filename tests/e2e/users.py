"""Ordinary users. Only root can be several of them; anyone else is just one."""

import os
import shutil
import tempfile
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

from harness import DATASTAGE, TESTS, run, standin, start

IS_ROOT = os.geteuid() == 0
STAFF, PROJECT = 64100, 64101


class Account(namedtuple("Account", "uid groups")):
    """The first group is the one that new files get."""

    def own(self, path):
        if IS_ROOT:
            run("chown", "-Rh", f"{self.uid}:{self.groups[0]}", path)
        return path

    def rights(self, status):
        """What the mode of an entry gives this user: 4 to read, 2 to write, 1 to enter."""
        shift = 6 if status.st_uid == self.uid else 3 if status.st_gid in self.groups else 0
        return status.st_mode >> shift & 7

    def credentials(self):
        return dict(user=self.uid, group=self.groups[0], extra_groups=self.groups) if IS_ROOT else {}

    def can_read(self, path):
        """Asks the kernel."""
        return run("cat", path, status=None, cwd="/", **self.credentials()).returncode == 0


ALICE = Account(64001, (STAFF, PROJECT)) if IS_ROOT else Account(os.geteuid(), (os.getegid(),))
BOB = Account(64002, (STAFF,))
CAROL = Account(64003, (PROJECT,))
STRANGER = Account(64004, (64104,))


class Site:
    """A folder that everyone can enter, with the programs in it: the build folder may be closed to others."""

    def __init__(self, root):
        self.root = root
        self.tools = root / "tools"
        self.tools.mkdir()
        for path in (DATASTAGE, TESTS / "simulate-node", standin("faults")):
            shutil.copy(path, self.tools)

    def scratch(self, name):
        """A folder like /tmp."""
        (self.root / name).mkdir(parents=True, exist_ok=True)
        (self.root / name).chmod(0o1777)
        return self.root / name

    def start(self, account, *args, cluster=None, rank_env=None, cwd=None):
        home = self.scratch(f"home-{account.uid}")
        launcher = [self.tools / word.name if word == TESTS / "simulate-node" else word
                    for word in (cluster.launcher() if cluster else [])]
        settings = [f"{name}={value}" for name, value in (rank_env or {}).items()]
        return start([*launcher, "env", *settings, self.tools / "datastage", *args], cwd=cwd or self.root,
                     env={"HOME": str(home), "TMPDIR": str(home)}, **account.credentials())


@contextmanager
def public_site():
    root = Path(tempfile.mkdtemp(prefix="datastage-site-", dir="/tmp")).resolve()
    root.chmod(0o755)
    try:
        yield Site(root)
    finally:
        run("chmod", "-R", "u+rwX", root)
        shutil.rmtree(root)
