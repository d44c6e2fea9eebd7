"""The operands mean what they mean to GNU cp, which is run beside datastage to say what that is."""

import os
import shlex

import pytest
from faults import stage
from harness import DATASTAGE, Cluster, make_tree, run, snapshot

SCENE = {
    "f": 10, "g": 20, "-dash": 5, "old": 7, "dir/kept": 3, "dir/f": 4, "empty": None,
    "src/a": 30, "src/sub/b": 40, "src/sub/hollow": None,
    "other/src/a": 31, "other/src/c": 50, "other/f": 11, "clash/src/a/inner": 1, "clash/f/inner": 2,
    "nest/nest/x": 6,
}


def make_scene(root):
    make_tree(root, SCENE)
    (root / "to-dir").symlink_to("dir")
    (root / "to-src").symlink_to("src")
    (root / "to-f").symlink_to("f")
    (root / "dangling").symlink_to("nowhere")
    os.link(root / "g", root / "g-too")
    return root


def without_records(root, **options):
    return {path: entry for path, entry in snapshot(root, **options).items() if ".datastage" not in path}


@pytest.fixture
def scene(tmp_path):
    return make_scene(tmp_path / "ours")


def assert_like_cp(scene, ours, theirs):
    reference = make_scene(scene.with_name("theirs"))
    run("sh", "-ec", theirs, cwd=reference)
    run(DATASTAGE, *shlex.split(ours), cwd=scene)
    assert without_records(scene, attributes=False) == snapshot(reference, attributes=False)


@pytest.mark.parametrize("words", [
    "f new", "f old", "f dir", "f dir/", "f dir/.", "f to-dir", "other/f .", "f src/sub/..", "to-f new",
    "f g dir", "f f dir", "-t dir f g", "f -t dir", "-tdir f", "--target-directory=dir f", "-T f new",
    "-T f old", "-- -dash new", "-t dir -- -dash", "./-dash dir", "-P to-f new", "-P dangling dir",
    "-r f new", "-r src new", "-R src new", "--recursive src new", "src new -r", "-r src/ new", "-r src new/",
    "-r src dir", "-r src/ dir/", "-r src// dir//", "-r src to-dir", "-r src empty", "-r empty new",
    "-r src other", "-rT src dir", "-rT src new", "-rT src/ dir/", "-rt dir src f", "-r src f g dir",
    "-r src/. dir", "-r src/./ dir", "-r src/. new", "-r src/sub/.. dir", "-r src/sub/../sub dir",
    "-r src dir/../new", "-r to-src/ dir", "-r to-src/. dir", "-rL to-src dir", "-rP to-src dir",
    "-rP to-src/ dir", "-rLP to-src dir", "-rPL to-src dir",
    "-r src other/src dir", "-r other/src src dir", "-r src/. other/src/. dir", "-r other/. f empty",
    "-r src src/sub dir", "-r src/. .", "-rT src/sub src", "-r src/sub .",
])
def test_does_as_cp_does(scene, words):
    assert_like_cp(scene, words, f"cp {words}")


@pytest.mark.parametrize("ours, theirs", [
    ("f a/b/new", "mkdir -p a/b; cp f a/b/new"),
    ("-r src a/b/new", "mkdir -p a/b; cp -r src a/b/new"),
    ("-rt a/new src", "mkdir -p a/new; cp -rt a/new src"),
    ("f new/", "mkdir new; cp f new/"),
    ("f new/.", "mkdir new; cp f new/"),
    ("-r src f new/", "mkdir new; cp -r src f new/"),
    ("-r to-src dir", "cp -rH to-src dir"),
    ("g to-f", "cp --remove-destination g to-f"),
    ("old g", "cp --remove-destination old g"),
])
def test_departs_from_cp_on_purpose(scene, ours, theirs):
    assert_like_cp(scene, ours, theirs)


@pytest.mark.parametrize("words, status, message", [
    ("", 2, "SOURCE is missing"),
    ("-t dir", 2, "SOURCE is missing"),
    ("f", 2, "DEST is missing after 'f'"),
    ("f ''", 2, "DEST is empty"),
    ("'' new", 3, "No such file"),
    ("missing new", 3, "'missing': No such file"),
    ("dangling new", 3, "'dangling': No such file"),
    ("f missing dir", 3, "'missing': No such file"),
    ("f f/bar dir", 3, "'f/bar': Not a directory"),
    ("f/ new", 3, "'f/': Not a directory"),
    ("src new", 2, "add -r"),
    ("f g new", 2, "'new' is not a directory"),
    ("f g old", 2, "'old' is not a directory"),
    ("-t old f", 2, "'old' is not a directory"),
    ("f old/", 2, "'old/' is not a directory"),
    ("f old/new", 4, "Not a directory"),
    ("-T f dir", 2, "cannot overwrite the directory 'dir'"),
    ("-T f new/", 2, "-T cannot make the directory 'new/'"),
    ("f clash", 2, "cannot overwrite the directory 'clash/f'"),
    ("-r src old", 2, "cannot overwrite the non-directory 'old'"),
    ("-r src clash", 2, "cannot overwrite the directory 'clash/src/a'"),
    ("-T f g dir", 2, "-T takes one SOURCE"),
    ("-T -t dir f", 2, "exclude each other"),
    ("-t dir -t empty f", 2, "more than once"),
    ("f other/f dir", 2, "would both become 'f'"),
    ("-r src clash/src dir", 2, "'src/a' is a directory in one source"),
    *((words, 2, "onto or into itself") for words in [
        "f f", "f .", "f ./dir/../f", "g g-too", "to-f f", "to-f to-f", "-P to-f f", "-P to-f to-f",
        "-r src .", "-r src src", "-r src src/sub", "-r src src/new/deeper", "-rT src src", "-r src/. src",
        "-r src to-src", "-r to-src/ src", "-r to-src .", "-r . dir", "-r f dir dir"]),
])
def test_refuses_what_cp_refuses_and_changes_nothing(scene, words, status, message):
    assert run("cp", *shlex.split(words), cwd=make_scene(scene.with_name("theirs")), status=1).stderr
    before = snapshot(scene, attributes=False)
    result = run(DATASTAGE, *shlex.split(words), cwd=scene, status=status)
    assert message in result.stderr and not result.stdout
    assert without_records(scene, attributes=False) == before


def test_refuses_to_overwrite_the_source_from_above(scene):
    before = snapshot(scene)
    assert "onto or into itself" in run(DATASTAGE, "-r", "nest/.", ".", cwd=scene, status=2).stderr
    assert snapshot(scene) == before


@pytest.mark.parametrize("text", ["../dir", "../dir/src", "../dir/src/a"])
def test_refuses_a_link_that_leads_to_the_copy(scene, text):
    run(DATASTAGE, "-r", "src", "dir", cwd=scene)
    (scene / "src/out").symlink_to(text)
    before = snapshot(scene / "dir/src")
    assert "leads to the copy" in run(DATASTAGE, "-r", "src", "dir", cwd=scene, status=2).stderr
    assert snapshot(scene / "dir/src") == before


def test_refuses_a_copy_into_the_source_through_a_bind_mount(scene):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if run(*unshare, "mount", "--bind", "src", "empty", cwd=scene, status=None).returncode != 0:
        pytest.skip("cannot make a bind mount here")
    script = 'mount --bind src empty && exec "$0" -r src empty/sub'
    assert "onto or into itself" in run(*unshare, "sh", "-c", script, DATASTAGE, cwd=scene, status=2).stderr


@pytest.mark.parametrize("words", ["-r src new", "-r src new/", "-r src a/b/new", "-r src dir", "f new"])
def test_a_second_run_means_what_the_first_did(scene, words):
    run(DATASTAGE, *words.split(), cwd=scene)
    first = without_records(scene, attributes=False)
    run(DATASTAGE, *words.split(), cwd=scene)
    assert without_records(scene, attributes=False) == first


def test_another_source_goes_inside_an_earlier_copy(scene):
    run(DATASTAGE, "-r", "dir", "new", cwd=scene)
    run(DATASTAGE, "-r", "src", "new", cwd=scene)
    assert snapshot(scene / "new/src") == snapshot(scene / "src")


def test_merged_operands_give_every_node_what_cp_gives(scene, tmp_path):
    make_tree(scene / "src", {f"many/{number}": 100 for number in range(20)}, seed=2)
    make_tree(scene / "other/src", {f"many/{number}": 100 for number in range(10, 30)}, seed=3)
    os.link(scene / "src/many/15", scene / "src/linked")
    sources = [scene / "src", scene / "other/src", scene / "f"]
    run("cp", "-a", *sources, scene / "empty")
    cluster = Cluster(tmp_path / "nodes", ranks=(3, 3))
    cluster.run("-rt", "out", *sources)
    cluster.assert_copies(scene / "empty/src", "out/src")
    cluster.assert_copies(scene / "f", "out/f")


def test_merged_operands_use_every_lane_and_keep_hard_links(tmp_path):
    first = make_tree(tmp_path / "first", {f"{kind}{n}": 100 for kind in "ab" for n in range(30)})
    second = make_tree(tmp_path / "second", {f"a{n}": 100 for n in range(0, 30, 2)}, seed=2)
    for n in range(30):
        os.link(first / f"a{n}", first / f"c{n}")
        os.link(first / f"a{n}", first / f"d{n}")
    cluster = Cluster(tmp_path / "nodes", ranks=(3, 3))
    result = stage(cluster, first, operands=["-rt", "out", f"{first}/.", f"{second}/."])
    assert {event.rank % 3 for event in result.events("count")} == {0, 1, 2}
    for out in (node / "out" for node in cluster.nodes):
        for n in range(30):
            assert (out / f"a{n}").read_bytes() == ((first if n % 2 else second) / f"a{n}").read_bytes()
            assert (out / f"c{n}").read_bytes() == (first / f"c{n}").read_bytes()
            assert (out / f"c{n}").samefile(out / f"d{n}")
            assert (out / f"c{n}").samefile(out / f"a{n}") == bool(n % 2)
