import os
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "faults")

from faults import Solo  # noqa: E402
from harness import Cluster  # noqa: E402


@pytest.fixture(autouse=True, scope="session")
def own_temporary_directory():
    """Open MPI's jobs share a folder in TMPDIR, and one that ends removes it under one that starts."""
    with tempfile.TemporaryDirectory(prefix="tests-") as path:
        os.environ["TMPDIR"] = path
        yield


@pytest.fixture
def cluster(tmp_path):
    """Three nodes of two ranks."""
    return Cluster(tmp_path / "nodes")


@pytest.fixture
def solo(tmp_path):
    return Solo(tmp_path / "solo")


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
