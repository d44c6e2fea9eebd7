"""Recipes of docs/recipes.md, as they are written, under a real Slurm. Only their paths are replaced."""

import importlib.util
import io
import re
import shutil
import sys
import tarfile

import pytest
from harness import MIB, TESTS, make_tree, snapshot
from test_slurm import slurm  # noqa: F401

RECIPES = (TESTS.parent / "docs/recipes.md").read_text()


def blocks(title):
    section = RECIPES.split(f"## {title}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.S)


@pytest.fixture
def job(slurm, tmp_path):  # noqa: F811
    """Runs a block as the script of a job. `files` appear in its working directory, and `bin` is on PATH."""
    def run(script, files=None, before="", after=""):
        files = {"job": "#!/bin/bash\nset -e\n" + script,
                 "bin/python": f'#!/bin/sh\nexec {sys.executable} "$@"', **(files or {})}
        make_tree(tmp_path, {f"{name}.in": text.encode() for name, text in files.items()})
        out = slurm(f"""
            for file in {' '.join(files)}; do
              sed "s,/shared/,$PWD/shared/,g; s,/local/,$LOCAL/,g" $file.in >$file; chmod +x $file
            done
            {before}
            submit -N3 --ntasks-per-node 2 job; finish
            {after}
            for node in n0 n1 n2; do cp -a $CLUSTER/$node/local $node; done""")
        assert "JobState=COMPLETED" in out, out
        return out

    return run


def assert_alike_on_all_nodes(root, path):
    first, *others = (snapshot(root / node / path) for node in ("n0", "n1", "n2"))
    assert len(first) > 1 and others == [first, first]


def test_model_from_the_first_node(job, tmp_path):
    job(*blocks("A model that the first node downloads"), {"bin/hf": '#!/bin/sh\ncp -r source "$4"'})
    assert_alike_on_all_nodes(tmp_path, "model")
    assert snapshot(tmp_path / "n2/model", False) == snapshot(tmp_path / "source", False)


def test_compile_cache(job, tmp_path):
    compiled = "os.environ['TORCHINDUCTOR_CACHE_DIR'] + '/kernels/model.pyc'"
    out = job(*blocks("A compile cache that one node fills"), {
        "model.py": "print('from the cache')",
        "warm_up.py": f"import os, py_compile; py_compile.compile('model.py', {compiled})",
        "train.py": f"import os, runpy; runpy.run_path({compiled})"})
    assert out.count("from the cache") == 6
    assert_alike_on_all_nodes(tmp_path, "cache")


@pytest.mark.skipif(not importlib.util.find_spec("webdataset"), reason="needs webdataset")
def test_webdataset(job, tmp_path):
    shards = make_tree(tmp_path / "shared/shards", {"sizes.json": b"{}"})
    for shard in range(12):
        with tarfile.open(shards / f"train-{shard:04}.tar", "w") as archive:
            for sample in range(3):
                archive.addfile(tarfile.TarInfo(f"key{shard}-{sample}.txt"), io.BytesIO())
    script, loader = blocks("A WebDataset that is larger than a disk")
    out = job(script, {"epoch.py": loader})
    expected = sorted(f"key{shard}-{sample}" for shard in range(12) for sample in range(3))
    assert [sorted(re.findall(r"key\d+-\d", epoch)) for epoch in out.split("DONE")[1:]] == [expected] * 2
    assert all((tmp_path / node / "shards/sizes.json").exists() for node in ("n0", "n1", "n2"))


def test_outputs(job, tmp_path):
    make_tree(tmp_path, {"shared/run/n1/older": 5})
    job("".join(blocks("Getting outputs back to shared storage")), before="""
        cp -r source $CLUSTER/n0/local/checkpoint
        for node in n0 n1 n2; do on $node "mkdir $LOCAL/out; hostname >$LOCAL/out/log"; done""")
    run = tmp_path / "shared/run"
    assert snapshot(run / "checkpoint") == snapshot(tmp_path / "n0/checkpoint")
    assert [(run / node / "log").read_text() for node in ("n0", "n1", "n2")] == ["n0\n", "n1\n", "n2\n"]
    assert (run / "n1/older").exists()


@pytest.mark.skipif(not (shutil.which("weed") and shutil.which("rclone")), reason="needs weed and rclone")
def test_s3_bucket(job, tmp_path):
    """The second run must see an object that was replaced with its size and its time kept."""
    make_tree(tmp_path / "first", {"large": 9 * MIB, "dir/small": 1000, "dir/gone": 5, "same": MIB})
    make_tree(tmp_path / "second", {"large": 9 * MIB, "dir/small": 1000}, seed=2)
    shutil.copy(tmp_path / "first/same", tmp_path / "second")
    stage, = blocks("A bucket on S3")
    upload = "rclone -q sync --ignore-times {} s3:BUCKET/dataset\n"
    check = "srun diff -r first /local/dataset\n"
    script = upload.format("first") + stage + check + upload.format("second") + stage
    out = job(script.replace("BUCKET", "bucket"), before="""
        find first second -exec touch -d 2020-01-01 {} +
        mkdir store
        unset ${!AWS_*}
        AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test weed server -dir=store -ip=198.18.0.254 -s3 \\
          -master.telemetry=false -master.volumeSizeLimitMB=64 &>weed.log &
        export RCLONE_CONFIG=/dev/null RCLONE_CONFIG_S3_{TYPE=s3,PROVIDER=SeaweedFS}
        export RCLONE_CONFIG_S3_{ENDPOINT=http://198.18.0.254:8333,ACCESS_KEY_ID=test,SECRET_ACCESS_KEY=test}
        until rclone -q --low-level-retries 1 --retries 1 mkdir s3:bucket 2>/dev/null; do sleep 0.5; done""")
    assert re.findall(r"^DONE.* moved=(\d+)", out, re.M) == [str(10 * MIB + 1005), str(9 * MIB + 1000)], out
    for node in ("n0", "n1", "n2"):
        assert snapshot(tmp_path / node / "dataset", False) == snapshot(tmp_path / "second", False)
