"""--unpack: what archives of all makers become, and what is refused."""

import gzip
import io
import os
import random
import shutil
import tarfile
import zipfile

import pytest
from archives import FILES, member, pack, unpack, untarred
from faults import STATE, assert_unpublished, flip_byte
from harness import MIB, make_tree, run, snapshot

LONG = "/".join(["a-long-directory-name"] * 7)
MAKERS = {
    "GNU tar": "tar -cf $1 .",
    "ustar": "tar --format=ustar -cf $1 .",
    "pax with holes": "tar --format=pax -S -cf $1 .",
    "GNU tar with holes and gzip": "tar -S -czf $1 .",
    "pigz": "tar -I pigz -cf $1 .",
    "gzip in parts, padded": "tar -cf - . | split -b 1000001 --filter gzip >$1; head -c 99 /dev/zero >>$1",
    "zstd": "tar --zstd -cf $1 .",
    "xz": "tar -I 'xz -0' -cf $1 .",
    "Python": "python3 -m tarfile -c $1 .",
}


@pytest.fixture
def tree(tmp_path):
    root = make_tree(tmp_path / "tree", {**FILES, f"{LONG}/file": 5, "caf\u00e9 e\u0301\n\udcff": 3,
                                         "empty": None})
    os.link(root / "large", root / "dir/second name")
    os.link(root / "dir/small", root / "another")
    (root / "dir/inward").symlink_to("../large")
    (root / "outward").symlink_to("/no/such/place")
    (root / "dir/small").chmod(0o444)
    (root / "dir").chmod(0o750)
    with (root / "holes").open("wb") as file:
        file.seek(2 * MIB + 7)
        file.write(b"in the middle")
        file.truncate(5 * MIB)
    return root


def make(tree, command, archive):
    result = run("sh", "-ec", command, "sh", archive, cwd=tree, status=None, env={"LC_ALL": "C"})
    if "not found" in result.stderr or "Cannot exec" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return archive


@pytest.mark.parametrize("maker", MAKERS)
def test_the_result_is_what_tar_gives(tmp_path, tree, solo, maker):
    archive = make(tree, MAKERS[maker], tmp_path / "no-suffix")
    unpack(solo, archive)
    copy = solo.nodes[0] / "data"
    assert snapshot(copy) == snapshot(untarred(archive))
    assert (copy / "large").samefile(copy / "dir/second name")
    if "holes" in maker:
        assert (copy / "holes").stat().st_blocks * 512 < MIB
    unpack(solo, archive, "--verify")
    flip_byte(copy / "holes", 4 * MIB)
    assert "'data/holes' differs in content" in unpack(solo, archive, "--verify", status=1).stderr


@pytest.mark.parametrize("command", [
    "zip -qry - . >$1", "bsdtar --format zip -cf - . | cat >$1", "zip -qry -fz $1.zip .; mv $1.zip $1",
    "bsdtar -czf $1 .",
    "tar -I 'pzstd -q' -cf $1 ."])
def test_other_makers_keep_content_modes_and_links(tmp_path, tree, cluster, command):
    archive = make(tree, command, tmp_path / "archive")
    first = unpack(cluster, archive)
    expected = {path: facts[:3] for path, facts in snapshot(tree).items()}
    for node in cluster.nodes:
        assert {path: facts[:3] for path, facts in snapshot(node / "data").items()} == expected
    assert first.source_bytes() < archive.stat().st_size + MIB / 2


def test_zip_from_python_with_unicode_names_and_a_long_directory(tmp_path, solo):
    files = {f"d\u00e9p\u00f4t/{number:0150}": b"%d" % number for number in range(2000)}
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    unpack(solo, tmp_path / "a.zip")
    assert snapshot(solo.nodes[0] / "data", False) == snapshot(make_tree(tmp_path / "tree", files), False)


@pytest.mark.parametrize("options", [[], ["--memory=2M", "-n1"]], ids=["default", "least memory"])
def test_every_node_gets_it_from_one_read(tmp_path, tree, cluster, options):
    archive = make(tree, "tar -czf $1 .", tmp_path / "archive")
    first = unpack(cluster, archive, *options)
    cluster.assert_copies(untarred(archive), "data")
    assert first.source_bytes() < archive.stat().st_size + MIB / 10
    for node in cluster.nodes:
        assert sorted(os.listdir(node)) == [STATE, "data"]
        assert sum(path.stat().st_size for path in (node / STATE).rglob("*")) < MIB / 10


def test_many_archives_merge_and_the_later_one_wins(tmp_path, cluster):
    archives = [pack(tmp_path / f"{9 - number}.tar.gz", {
        f"own/{number}": 300_000 * number, "same": 10 + number, "same large": MIB + 1 + number,
        "mixed": member(tarfile.LNKTYPE, "same") if number % 2 else member(tarfile.SYMTYPE, "own")},
        seed=number)
        for number in range(6)]
    unpack(cluster, *archives)
    expected = snapshot(untarred(*archives), False)
    for node in cluster.nodes:
        assert snapshot(node / "data", False) == expected
    unpack(cluster, *archives, "--verify")


def test_more_archives_than_every_rank_keeps_names_for(tmp_path, cluster):
    archives = [pack(tmp_path / f"{number}.tar", {f"file{number}": b"%d" % number}) for number in range(1100)]
    (tmp_path / "list").write_text("".join(f"{path}\r\n" for path in archives))
    cluster.run("--unpack", "--files-from", tmp_path / "list", "-t", "data")
    for node in cluster.nodes:
        assert all((node / f"data/file{number}").read_bytes() == b"%d" % number for number in range(1100))


def test_members_that_replace_and_pass_through_others(tmp_path, solo):
    archive = pack(tmp_path / "archive", [
        ("/absolute/file", 9), ("twice", 2 * MIB), ("kept", member(tarfile.LNKTYPE, "twice")), ("twice", 7),
        ("becomes a directory", 1), ("becomes a directory", None), ("becomes a directory/file", 2),
        ("lib", None), ("lib64", member(tarfile.SYMTYPE, "lib")), ("lib64/through", 3),
        ("becomes a link", 4), ("becomes a link", member(tarfile.SYMTYPE, "lib"))])
    unpack(solo, archive)
    assert snapshot(solo.nodes[0] / "data", False) == snapshot(untarred(archive), False)


def test_strip_components_exclude_and_chmod(tmp_path, solo):
    archive = pack(tmp_path / "archive", {
        "short": 1, "./top/tests/left out": 2, "./top/bin/tool": 3, "./top/a.pyc": 4,
        "./top/saved": member(tarfile.LNKTYPE, "./top/a.pyc"), "./top/pipe": member(tarfile.FIFOTYPE)})
    result = unpack(solo, archive, "--strip-components=2", "--exclude=tests", "--exclude=*.pyc",
                    "--chmod=750")
    copy = solo.nodes[0] / "data"
    assert {path: facts[2] for path, facts in snapshot(copy).items()} == dict.fromkeys(
        [".", "bin", "bin/tool", "saved"], "0o750")
    assert (copy / "saved").read_bytes() == (untarred(archive) / "top/a.pyc").read_bytes()
    assert "skipping the special file 'pipe'" in result.stderr


def test_the_directory_keeps_what_it_has_and_may_hold_the_archive(solo):
    copy = make_tree(solo.nodes[0] / "data", {"mine": b"kept", "dir/small": b"overwritten"})
    copy.chmod(0o775)
    unpack(solo, pack(copy / "archive", {"dir/small": b"new"}))
    assert (copy / "mine").read_bytes() == b"kept" and (copy / "dir/small").read_bytes() == b"new"
    assert copy.stat().st_mode & 0o777 == 0o775 and (copy / "archive").exists()


ESCAPES = {
    "dots": [("a/../../escaped", 1)],
    "a relative link": [("a/link", member(tarfile.SYMTYPE, "../..")), ("a/link/escaped", 1)],
    "an absolute link": [("link", member(tarfile.SYMTYPE, "{outside}")), ("link/escaped", 1)],
    "a chain of links": [("here", member(tarfile.SYMTYPE, ".")), ("up", member(tarfile.SYMTYPE, "here/..")),
                         ("up/escaped", 1)],
    "a hard link with dots": [("escaped", member(tarfile.LNKTYPE, "../victim"))],
    "an absolute hard link": [("escaped", member(tarfile.LNKTYPE, "{outside}/victim"))],
}


@pytest.mark.parametrize("way", ESCAPES)
def test_a_member_that_would_land_outside_is_refused(tmp_path, solo, way):
    outside = make_tree(solo.nodes[0], {"victim": b"untouched"})
    members = [(name, member(what.type, what.linkname.format(outside=outside)) if what != 1 else what)
               for name, what in ESCAPES[way]]
    error = unpack(solo, pack(tmp_path / "bad.tar", [("fine", 1), *members]), status=3).error()
    assert "on n0" in error and "bad.tar" in error and "escaped'" in error
    assert set(os.listdir(outside)) <= {"victim", STATE} and (outside / "victim").stat().st_nlink == 1


def test_links_of_other_archives_and_of_the_destination_lead_nowhere(tmp_path, solo):
    outside = make_tree(tmp_path / "outside", {"victim": b"untouched"})
    linking = pack(tmp_path / "a", {"link": member(tarfile.SYMTYPE, str(outside))})
    writing = pack(tmp_path / "b", {"link/victim": b"changed"})
    assert "'link' is a directory in one" in unpack(solo, linking, writing, status=3).error()
    unpack(solo, linking)
    unpack(solo, writing)
    assert (outside / "victim").read_bytes() == b"untouched"
    assert (solo.nodes[0] / "data/link/victim").read_bytes() == b"changed"


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


DAMAGE = {
    "tar cut in a member": ("tar -cf $1 .", lambda data: data[:len(data) // 2]),
    "tar cut between members": ("tar -b1 -cf $1 .", lambda data: data[:-1024]),
    "tar with a bad header": ("tar -cf $1 dir/small large", lambda data: flipped(data, 1030)),
    "gzip cut in its trailer": ("tar -czf $1 .", lambda data: data[:-3]),
    "gzip with a flipped bit": ("tar -czf $1 .", lambda data: flipped(data, len(data) // 2)),
    "gzip with a bad checksum": ("tar -czf $1 .", lambda data: flipped(data, -6)),
    "zstd cut in its trailer": ("tar --zstd -cf $1 .", lambda data: data[:-2]),
    "zstd with a flipped bit": ("tar --zstd -cf $1 .", lambda data: flipped(data, len(data) // 2)),
    "xz cut in its trailer": ("tar -I 'xz -0' -cf $1 dir", lambda data: data[:-5]),
    "zip cut short": ("zip -qr - . >$1", lambda data: data[:-30]),
    "zip with a flipped bit": ("zip -qr0 - . >$1", lambda data: flipped(data, len(data) // 2)),
    "gzip of something else": ("gzip <large >$1", bytes),
    "text": ("echo hello >$1", bytes),
    "empty": (": >$1", bytes),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_archive_publishes_nothing(tmp_path, solo, damage):
    command, spoil = DAMAGE[damage]
    archive = make(make_tree(tmp_path / "tree", FILES), command, tmp_path / "spoilt")
    archive.write_bytes(spoil(archive.read_bytes()))
    for _ in range(2):  # What the first run leaves must not make the second succeed.
        assert f"cannot unpack '{archive}': it" in unpack(solo, archive, status=3).error()
        assert_unpublished(solo)


def test_damage_stops_all_nodes(tmp_path, cluster):
    archive = pack(tmp_path / "a.tar.gz", {"first": 1, "../second": 1, "large": 12 * MIB})
    assert "outside DEST" in unpack(cluster, archive, "--memory=4M", status=3).error()
    assert_unpublished(cluster)


def test_mutated_archives_end_cleanly_and_stay_inside(tmp_path, solo):
    generator = random.Random(1)
    members = {"dir/file": 700, "link": member(tarfile.SYMTYPE, "dir"), "link/other": 9, LONG: 3,
               "hard": member(tarfile.LNKTYPE, "dir/file")}
    tar = pack(tmp_path / "whole", members).read_bytes().rstrip(b"\0") + bytes(2048)
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dir/file", b"content" * 99)
        archive.writestr("other", b"more")
    for number in range(45):
        data = bytearray([tar, gzip.compress(tar, mtime=0), zipped.getvalue()][number % 3])
        data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / "mutant").write_bytes(data)
        status = unpack(solo, tmp_path / "mutant", status=None).status
        assert status in (0, 3)
        assert set(os.listdir(solo.nodes[0])) - {STATE} == ({"data"} if status == 0 else set())
        shutil.rmtree(solo.nodes[0] / "data", ignore_errors=True)


def test_what_cannot_fit_stops_at_once(tmp_path, solo):
    archive = pack(tmp_path / "a.tar.gz", {"small": 1, "bomb": bytes(40 * MIB)})
    result = unpack(solo, archive, status=4, rules=[
        f"call=fstatfs do=free-bytes value={20 * MIB}", "call=pwrite path=tree/bomb do=log"])
    assert "no room" in result.error() and not result.events("log")
    assert_unpublished(solo)


def test_a_private_archive_gives_private_files(tmp_path, solo):
    for directory in (solo.nodes[0], *solo.nodes[0].parents[:4]):
        if tmp_path.parents[1] in (directory, *directory.parents):
            directory.chmod(0o755)
    archive = pack(tmp_path / "secret", {"dir/file": 1})
    archive.chmod(0o600)
    assert "not everyone can read" in unpack(solo, archive).stderr
    assert {facts[2] for facts in snapshot(solo.nodes[0] / "data").values()} == {"0o700", "0o600"}


@pytest.mark.parametrize("arguments, message", [
    (["--unpack", ".", "data"], "--unpack takes archives, but '.' is a directory"),
    (["--unpack", "-L", "archive", "data"], "-L has no meaning with --unpack"),
    (["--unpack", "archive", "archive"], "target 'archive' is not a directory"),
    (["--strip-components=1", "archive", "data"], "--strip-components needs --unpack")])
def test_wrong_usage(solo, arguments, message):
    pack(solo.nodes[0] / "archive", {"file": 1})
    assert message in solo.run(*arguments, status=2).stderr
    assert os.listdir(solo.nodes[0]) == ["archive"]


def test_an_archive_stays_whole_unless_asked(tmp_path, solo):
    archive = pack(tmp_path / "shard.tar", {"file": 1})
    solo.run(archive, "-t", "data")
    assert (solo.nodes[0] / "data/shard.tar").read_bytes() == archive.read_bytes()
