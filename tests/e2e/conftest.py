import pytest

pytest.register_assert_rewrite("harness")

from harness import Cluster  # noqa: E402


@pytest.fixture
def cluster(tmp_path):
    """Three nodes of two ranks."""
    return Cluster(tmp_path / "nodes")


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
