"""daos:// sources, against the stand-in libdfs."""

import os
import re
from collections import Counter

import pytest
from harness import BUILD, run, standin

UNIT_TESTS = BUILD / "tests" / "unit-tests"
URI = "daos://tank/data"


class Daos:
    """A stand-in DAOS system with the container URI, whose content is the folder `mount`."""

    def __init__(self, root):
        self.root = root
        self.mount = root / "tank" / "data"
        self.mount.mkdir(parents=True)
        self.log = root / "log"

    def env(self, **settings):
        """Starts a new log. tests/standins/dfs.cpp explains the settings."""
        self.log.write_text("")
        settings = {"root": self.root, "log": self.log, **settings}
        folders = [standin("dfs").parent, *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        return {"LD_LIBRARY_PATH": ":".join(map(str, folders)),
                **{f"DFS_STANDIN_{name.upper()}": str(value) for name, value in settings.items()}}

    def events(self):
        return Counter(line.partition(" ")[2] for line in self.log.read_text(errors="replace").splitlines())


@pytest.fixture
def daos(tmp_path):
    return Daos(tmp_path / "daos")


def conformance(env, cases="*"):
    out = run(UNIT_TESTS, f"--test-case=source conformance: {cases}", env=env).stdout
    assert re.search(r"assertions: +[1-9]", out), out


def test_conformance_on_the_standin(daos):
    conformance({**daos.env(), "DATASTAGE_TEST_SOURCE": URI, "DATASTAGE_TEST_MOUNT": str(daos.mount)})
    events = daos.events()
    assert events["connect"] == events["fini"] > 0 and not events["leak"]
