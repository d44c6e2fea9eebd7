"""Nobody can read a copy who cannot read its source. The kernel is asked, as each of several users."""

import os
import shutil
import stat

import pytest
from faults import STATE, wait_until
from harness import MIB, Cluster, finish, make_tree, run, snapshot
from users import ALICE, BOB, CAROL, IS_ROOT, PROJECT, STRANGER, public_site

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="needs root, to be several users")
needs_acls = pytest.mark.skipif(not shutil.which("setfacl"), reason="needs setfacl")


@pytest.fixture
def site():
    with public_site() as site:
        site.scratch("local")
        ALICE.own(make_tree(site.root / "src", {"file": 10, "dir/large": 2 * MIB}))
        yield site


def stage(site, *args, account=ALICE, status=0, **options):
    return finish(site.start(account, *args, **options), status).stderr


def readers(path):
    return {account for account in (BOB, CAROL, STRANGER) if account.can_read(path)}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_public_source_stays_public_and_unremarked(site):
    assert stage(site, "-r", "src", "local") == ""
    assert readers(site.root / "local/src/dir/large") == {BOB, CAROL, STRANGER}


def test_group_is_kept(site):
    for name, mode in {"file": 0o640, "dir": 0o750}.items():
        os.chown(site.root / "src" / name, 0, PROJECT)
        (site.root / "src" / name).chmod(mode)
    cluster = Cluster(site.root / "nodes", ranks=(2, 1))
    ALICE.own(cluster.root)
    assert stage(site, "-rT", site.root / "src", "data", cluster=cluster) == ""
    for node in cluster.nodes:
        assert readers(node / "data/file") == readers(node / "data/dir/large") == {CAROL}
    cluster.assert_copies(site.root / "src", "data")


def test_rights_of_a_group_that_cannot_be_kept_are_dropped(site):
    os.chown(site.root / "src/file", ALICE.uid, STRANGER.groups[0])
    (site.root / "src/file").chmod(0o640)
    warning = stage(site, "-r", "src", "local")
    assert warning.count("\n") == 1 and "gets mode 0600, not 0640" in warning and "--chmod go+rX" in warning
    assert readers(site.root / "local/src/file") == set()
    stage(site, "-r", "--verify", "src", "local")
    assert stage(site, "-r", "--chmod", "go+rX", "src", "local") == ""
    assert readers(site.root / "local/src/file") == {BOB, CAROL, STRANGER}


def test_file_system_that_refuses_the_group(site):
    os.chown(site.root / "src/file", ALICE.uid, PROJECT)
    (site.root / "src/file").chmod(0o640)
    env = {"LD_PRELOAD": site.tools / "libfaults.so", "FAULTS": "call=fchownat do=EPERM"}
    stage(site, "-r", "src", "local", rank_env=env)
    assert mode_of(site.root / "local/src/file") == 0o600


@needs_acls
@pytest.mark.parametrize("path, mode, acl", [
    ("file", 0o600, f"u:{CAROL.uid}:r"), ("file", 0o644, f"u:{BOB.uid}:-"), ("file", 0o644, f"g:{PROJECT}:-"),
    (".", 0o700, f"u:{CAROL.uid}:rx")])
def test_acl_gives_nobody_more(site, path, mode, acl):
    (site.root / "src" / path).chmod(mode)
    run("setfacl", "-m", acl, site.root / "src" / path)
    assert "its ACL is not copied" in stage(site, "-r", "src", "local")
    assert readers(site.root / "local/src/file") <= readers(site.root / "src/file")


@needs_acls
def test_default_acl_of_the_destination_is_not_inherited(site):
    (site.root / "src/file").chmod(0o640)
    run("setfacl", "-d", "-m", f"u:{STRANGER.uid}:rwx", site.root / "local")
    stage(site, "-r", "src", "local")
    assert readers(site.root / "local/src/file") == {BOB}


@pytest.mark.parametrize("operands", [["src/.", "local/job"], ["-T", "src", "local/job"]])
def test_existing_directories_are_not_opened(site, operands):
    job = ALICE.own(make_tree(site.root / "local/job", {"secret": 1, "dir/secret": 1}))
    for path in (job, job / "dir"):
        path.chmod(0o700)
    for _ in range(2):
        assert "was there already, and keeps mode 0700" in stage(site, "-r", *operands)
    assert mode_of(job) == mode_of(job / "dir") == 0o700
    stage(site, "-r", "--verify", *operands)


def test_directory_follows_its_source_unless_that_would_expose_something(site):
    source, copy = site.root / "src/dir", site.root / "local/src/dir"
    for mode in (0o700, 0o755, 0o700):
        source.chmod(mode)
        stage(site, "-r", "src", "local")
        assert mode_of(copy) == mode
    (source / "large").unlink()
    source.chmod(0o755)
    stage(site, "-r", "src", "local")
    assert (copy / "large").exists() and readers(copy / "large") == set()
    stage(site, "-r", "--delete", "src", "local")
    assert mode_of(copy) == 0o755


@pytest.mark.parametrize("mode, expected", [(0o700, set()), (0o750, {CAROL})])
@pytest.mark.parametrize("operands, copy", [
    (["home/tree", "local"], "local/tree/file"), (["home/tree/file", "local"], "local/file"),
    (["src", "local"], "local/src/link"), (["home/tree/.", "local"], "local/file"),
    (["-t", "local/both", "home/tree/.", "src/dir/."], "local/both/file")])
def test_copy_is_no_wider_than_the_way_to_its_source(site, mode, expected, operands, copy):
    home = ALICE.own(make_tree(site.root / "home", {"tree/file": 10}))
    os.chown(home, ALICE.uid, PROJECT)
    home.chmod(mode)
    (site.root / "src/link").symlink_to(home / "tree/file")
    assert "not everyone can reach the source" in stage(site, "-r", *operands)
    assert readers(site.root / copy) == expected and mode_of(site.root / "local") == 0o1777


def test_private_source_in_a_private_place_keeps_its_modes(site):
    home = ALICE.own(make_tree(site.root / "home", {"tree/file": 10}))
    home.chmod(0o700)
    assert stage(site, "-r", "home/tree", "home/copy") == ""
    assert snapshot(home / "copy") == snapshot(home / "tree")


def test_directory_is_closed_before_private_files_arrive(site):
    stage(site, "-r", "src", "local")
    ALICE.own(make_tree(site.root / "src/dir", {"secret": 10})).chmod(0o700)
    log = site.scratch("logs") / "log"
    update = site.start(ALICE, "-r", "src", "local", rank_env={
        "LD_PRELOAD": site.tools / "libfaults.so", "FAULTS_LOG": log,
        "FAULTS": "call=utimensat path=local/src do=wait"})
    wait_until((site.root / "local/src/dir/secret").exists)
    exposed_to = readers(site.root / "local/src/dir/secret")
    log.with_suffix(".go").touch()
    finish(update)
    assert exposed_to == set()


@pytest.mark.parametrize("operands", [["-T", "src"], ["src"], ["src/."]])
def test_destination_that_another_user_made(site, operands):
    planted = BOB.own(shutil.copytree(site.root / "src", site.root / "local/data"))
    planted.chmod(0o777)
    before = snapshot(planted)
    assert "belongs to another user" in stage(site, "-r", *operands, "local/data", status=2)
    assert snapshot(planted) == before


def test_file_that_another_user_put_into_the_copy_is_replaced(site):
    stage(site, "-r", "src", "local")
    BOB.own(site.root / "local/src/file")
    stage(site, "-r", "src", "local")
    assert (site.root / "local/src/file").stat().st_uid == ALICE.uid


def test_name_that_another_user_staged_before(site):
    stage(site, "-rT", "src", "local/data", account=BOB)
    shutil.rmtree(site.root / "local/data")
    for moved in (2 * MIB + 10, 0):
        assert f" moved={moved} " in finish(site.start(ALICE, "-r", "src", "local/data")).stdout
    assert snapshot(site.root / "local/data") == snapshot(site.root / "src")
    assert (site.root / "local" / STATE).stat().st_uid == BOB.uid
