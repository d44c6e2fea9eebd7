"""MooseFS with a mount for each node, images and mounts as sources, and XFS and btrfs as destinations."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from faults import assert_staged, flip_byte, stage
from harness import MIB, Cluster, make_tree, on_testbed, run, snapshot

YEAR_2600 = 19_880_000_000


def require(*programs):
    if os.geteuid() != 0 or not all(map(shutil.which, programs)):
        pytest.skip(f"needs root and {' '.join(programs)}")


@pytest.fixture
def mount():
    """Mounts something until the test ends. Skips it where the kernel cannot."""
    with ExitStack() as mounts:
        def mount_at(path, *args):
            path.mkdir(parents=True, exist_ok=True)
            result = run("mount", *args, path, status=None)
            if result.returncode != 0:
                pytest.skip(result.stderr)
            mounts.callback(subprocess.run, ["umount", "--lazy", path], stderr=subprocess.DEVNULL)
            return path
        yield mount_at


def on_moosefs(script, tmp_path, nodes=3):
    require("mfsmaster", "mfschunkserver", "mfsmount")
    return on_testbed("moosefs-up\n" + script, "--nodes", nodes, cwd=tmp_path)


def test_moosefs_second_run_is_free_and_misses_no_change(tmp_path):
    make_tree(tmp_path, {"v1/large": 3 * MIB, "v1/dir/small": 100, "other": 100})
    out = on_moosefs("""
        copy() { launch 1 datastage -rq --report report.json $SHARED/v1 $LOCAL >/dev/null
                 for node in n0 n1 n2; do diff -r $SHARED/v1 $CLUSTER/$node/local/v1; done
                 echo read $(jq '[.nodes[].source_bytes] | add' report.json); }
        cp -a v1 $SHARED; copy; copy
        for node in n0 n1 n2; do
          on $node "umount $SHARED; mfsmount -H head -o mfsattrcacheto=60 $SHARED"
        done
        copy
        dd if=other of=$SHARED/v1/dir/small conv=notrunc status=none; copy""", tmp_path)
    assert re.findall(r"^read (\d+)", out, re.M) == [str(3 * MIB + 100), "0", "0", "100"], out


def test_moosefs_file_that_is_overwritten_while_it_is_read(tmp_path):
    make_tree(tmp_path, {"old": 8 * MIB, "new": 8 * MIB})
    out = on_moosefs("""
        cp old $SHARED/file
        launch 1 env FAULTS="call=pread path=$SHARED/file after=2 do=wait" FAULTS_LOG=$PWD/log \\
          LD_PRELOAD=$FAULTS_LIBRARY datastage -b 256K $SHARED/file $LOCAL 2>&1 &
        until grep -qs wait log; do sleep 0.01; done
        dd if=new of=$SHARED/file bs=8M conv=notrunc,fsync status=none; touch log.go
        wait $! || echo exit $?; ls $CLUSTER/n?/local""", tmp_path)
    assert "changed while it was being read" in out and "exit 3" in out and "\nfile" not in out, out


def test_moosefs_as_a_shared_destination(tmp_path):
    make_tree(tmp_path, {"source/file": 10})
    out = on_moosefs("""
        for n in 1 2 3 4; do launch 2 datastage -rT source $SHARED/$n/deep/data 2>&1 || echo exit $?; done
        """, tmp_path, nodes=4)
    assert re.findall(r"^exit (\d+)", out, re.M) == ["2"] * 4 and out.count("is shared with") >= 4, out


@pytest.mark.parametrize("lacking", ["n0", "n2"])
def test_mount_that_one_node_lacks(tmp_path, lacking):
    make_tree(tmp_path, {"source/train/NOT_MOUNTED": 1, "source/labels": 1, "volume/shard": 10})
    out = on_testbed(f"""
        for node in n0 n1 n2; do on $node mount --bind volume source/train; done
        launch 1 datastage -r source $LOCAL; on {lacking} umount source/train
        for option in --delete --verify; do
          launch 1 datastage -r $option source $LOCAL 2>&1 || echo exit $?
        done
        ls $CLUSTER/n?/local/source/train/shard | wc -l""", "--nodes", 3, cwd=tmp_path)
    assert len(re.findall(f"{lacking} is fed by .*source/train' is a mount point on", out)) == 2, out
    assert "exit" not in out and out.endswith("3\n"), out


def squash(root, image):
    run("mksquashfs", root, image, "-all-time", 0, "-noappend", "-quiet")
    return image


def test_overlay_of_images_whose_inode_numbers_collide(solo, tmp_path, mount):
    require("mksquashfs")
    layers = []
    for seed, name in enumerate("ab"):
        root = make_tree(tmp_path / name, {f"{name}1": 100}, seed)
        (root / f"{name}2").hardlink_to(root / f"{name}1")
        layers.append(mount(tmp_path / f"layer-{name}", squash(root, tmp_path / f"{name}.img")))
    source = mount(tmp_path / "both", "-t", "overlay", "-o", "lowerdir={}:{}".format(*layers), "overlay")
    stage(solo, source)
    assert_staged(solo, source)
    assert (solo.nodes[0] / "data/b1").samefile(solo.nodes[0] / "data/b2")


def test_another_image_at_the_same_mount_point(solo, tmp_path, mount):
    require("mksquashfs")
    images = [squash(make_tree(tmp_path / f"v{n}", {"dir/weights": 100}, n), tmp_path / f"v{n}.img")
              for n in (1, 2)]
    for image, expected in zip([images[0], *images], [100, 0, 100]):
        source = mount(tmp_path / "source", image)
        assert stage(solo, source).source_bytes() == expected
        assert_staged(solo, source)
        run("umount", source)


@pytest.fixture
def loop_cluster(tmp_path, mount):
    def make(file_system, *options):
        require(f"mkfs.{file_system}")
        cluster = Cluster(tmp_path / "nodes", ranks=(2, 2))
        for node in cluster.nodes:
            image = tmp_path / f"{node.name}.img"
            run("truncate", "-s", "320M", image)
            run(f"mkfs.{file_system}", "-q", image)
            mount(node, image, *options)
        return cluster
    return make


@pytest.mark.parametrize("file_system", ["xfs", "btrfs"])
def test_life_of_a_copy(loop_cluster, tmp_path, file_system):
    cluster = loop_cluster(file_system)
    source = make_tree(tmp_path / "source",
                       {"large": 9 * MIB + 1, "sparse": MIB, "dir/small": 10, "dir/old": 1})
    os.truncate(source / "sparse", 64 * MIB)
    (source / "second").hardlink_to(source / "dir/small")
    stage(cluster, source, rules=["call=fsync path=tree/large do=signal value=15"], status=None)
    assert stage(cluster, source).source_bytes() == 0
    assert_staged(cluster, source)
    assert (cluster.nodes[1] / "data/sparse").stat().st_blocks * 512 < 2 * MIB

    flip_byte(source / "large", 5 * MIB)
    (source / "dir/old").unlink()
    assert stage(cluster, source).moved() == MIB // 4
    assert stage(cluster, source).source_bytes() == 0
    assert_staged(cluster, source)
    stage(cluster, source, "--verify")


def test_compressing_btrfs(loop_cluster, tmp_path):
    cluster = loop_cluster("btrfs", "-o", "compress=zstd")
    source = make_tree(tmp_path / "source", {"text": b"all work and no play\n" * 3_000_000})
    free = shutil.disk_usage(cluster.nodes[0]).free
    stage(cluster, source)
    run("sync", "-f", cluster.nodes[0])
    assert free - shutil.disk_usage(cluster.nodes[0]).free < 16 * MIB
    assert_staged(cluster, source)


def test_mtime_that_the_destination_cannot_hold(loop_cluster, tmp_path, mount):
    cluster = loop_cluster("xfs")
    source = make_tree(mount(tmp_path / "source", "-t", "tmpfs", "tmpfs"), {"file": 10})
    os.utime(source / "file", (0, YEAR_2600))
    stage(cluster, source)
    assert (cluster.nodes[0] / "data/file").stat().st_mtime < YEAR_2600
    assert stage(cluster, source).moved() == 0
    stage(cluster, source, "--verify")
    assert snapshot(cluster.nodes[0] / "data", attributes=False) == snapshot(source, attributes=False)
