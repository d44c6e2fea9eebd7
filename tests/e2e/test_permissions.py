"""What only an ordinary user meets. Under root, these tests drop to an unprivileged uid."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from harness import DATASTAGE, MIB, TESTS, Cluster, finish, make_tree, run, snapshot, start

NOBODY = 65534


class User:
    """An ordinary user with a home, which holds the programs too: the build folder may be closed to them."""

    def __init__(self, home):
        self.home = home
        self.program = shutil.copy(DATASTAGE, home)
        self.simulate_node = shutil.copy(TESTS / "simulate-node", home)

    def start(self, *args, cluster=None, **options):
        if os.geteuid() == 0:
            run("chown", "-Rh", f"{NOBODY}:{NOBODY}", self.home)
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        launcher = [self.simulate_node if word == TESTS / "simulate-node" else word
                    for word in (cluster.launcher() if cluster else [])]
        return start([*launcher, self.program, *args], cwd=self.home,
                     env={"HOME": str(self.home), "TMPDIR": str(self.home)}, **options)

    def run(self, *args, status=0, **options):
        return finish(self.start(*args, **options), status)


@pytest.fixture
def user():
    home = Path(tempfile.mkdtemp(prefix="datastage-user-", dir="/tmp")).resolve()
    yield User(home)
    run("chmod", "-R", "u+rwX", home)
    shutil.rmtree(home)


def mode_of(path):
    return stat.S_IMODE(path.lstat().st_mode)


def test_unreadable_entries_are_reported_together_and_nothing_is_staged(user):
    source = make_tree(user.home / "src", {
        "fine": 10, "a-closed/inner": 1, **{f"d{number % 4}/bad{number}": 10 for number in range(24)}})
    for path in [*source.glob("d*/bad*"), source / "a-closed"]:
        path.chmod(0)
    cluster = Cluster(user.home / "nodes")
    result = user.run("-rq", source, "copy", cluster=cluster, status=3)
    assert result.stderr.count("25 entries cannot be read") == 1 and "and 5 more" in result.stderr
    assert result.stderr.count("Permission denied") == 20
    assert not result.stdout and not any(os.listdir(node) for node in cluster.nodes)


@pytest.mark.parametrize("mode", [0o300, 0o600])
def test_an_unreadable_folder_is_an_error_unless_it_is_excluded(user, mode):
    source = make_tree(user.home / "src", {"data": 10, ".snapshot/old": 10})
    (source / ".snapshot").chmod(mode)
    assert "src/.snapshot': Permission denied" in user.run("-r", "src", "copy", status=3).stderr
    user.run("-r", "--exclude", ".snapshot", "src", "copy")
    assert os.listdir(user.home / "copy") == ["data"]
    assert snapshot(user.home / "copy/data") == snapshot(source / "data")


def test_read_only_directories_are_staged_and_updated(user):
    source = make_tree(user.home / "src", {"a/b/small": 10, "a/large": 3 * MIB, "a/gone/x": 1, "c/same": 10})
    cluster = Cluster(user.home / "nodes", ranks=(2, 2))
    run("chmod", "-R", "a-w", source)
    user.run("-r", source, "copy", cluster=cluster)
    cluster.assert_copies(source, "copy")

    run("chmod", "-R", "u+w", source)
    shutil.rmtree(source / "a/gone")
    make_tree(source, {"a/b/small": 11, "a/large": 2 * MIB, "a/b/new/file": 5}, seed=2)
    run("chmod", "-R", "a-w", source)
    user.run("-r", source, "copy", cluster=cluster)
    cluster.assert_copies(source, "copy")


@pytest.mark.parametrize("mode", [0o640, 0o500, 0o000, 0o2775])
def test_chmod_reaches_files_and_directories_however_often_it_runs(user, mode):
    source = make_tree(user.home / "src", {"f": 10, "a/b/g": 2 * MIB, "a/empty": None})
    os.link(source / "f", source / "a/b/f-too")
    above = make_tree(user.home / "local", {"": None})
    above.chmod(0o711)
    for _ in range(2):
        user.run("-r", "--chmod", f"{mode:o}", "src", "local/copy")
    for path in sorted(snapshot(source), key=lambda path: len(Path(path).parts)):
        assert mode_of(above / "copy" / path) == mode, path
        (above / "copy" / path).chmod(0o700 if (source / path).is_dir() else mode)
    run("chmod", "-R", "u+r", above / "copy")
    assert snapshot(above / "copy", attributes=False) == snapshot(source, attributes=False)
    assert mode_of(above) == 0o711


def test_a_run_without_chmod_restores_the_modes_of_the_source(user):
    source = make_tree(user.home / "src", {"f": 10, "a/b/g": 10})
    user.run("-r", "--chmod", "640", "src", "copy")
    user.run("-r", "src", "copy")
    assert snapshot(user.home / "copy") == snapshot(source)


def test_modes_ignore_the_umask_and_lose_setuid(tmp_path):
    modes = {"setuid": (0o4755, 0o755), "setgid": (0o2755, 0o755), "open": (0o666, 0o666),
             "dir": (0o7775, 0o3775)}
    source = make_tree(tmp_path / "src", {name: None if name == "dir" else 1 for name in modes})
    for name, (mode, _) in modes.items():
        (source / name).chmod(mode)
    run(DATASTAGE, "-r", source, tmp_path / "copy", umask=0o077)
    assert {name: mode_of(tmp_path / "copy" / name) for name in modes} == {
        name: staged for name, (_, staged) in modes.items()}


def test_a_private_file_is_private_while_it_is_written(user):
    source = make_tree(user.home, {"secret": 32 * MIB, "local": None}) / "secret"
    source.chmod(0o600)
    process = user.start("-b", "256K", "secret", "local", umask=0)
    seen = set()
    while process.poll() is None:
        for folder, _, names in os.walk(user.home / "local"):
            for name in names:
                try:
                    status = os.lstat(os.path.join(folder, name))
                except FileNotFoundError:
                    continue
                if stat.S_ISREG(status.st_mode):
                    seen.add(stat.S_IMODE(status.st_mode))
    finish(process)
    assert seen == {0o600}
    assert snapshot(user.home / "local/secret") == snapshot(source)


def test_a_destination_that_cannot_be_written_is_exit_4(user):
    make_tree(user.home, {"f": 1, "closed": None})
    (user.home / "closed").chmod(0o555)
    assert "'closed/f': Permission denied" in user.run("f", "closed", status=4).stderr
