"""datastage-compare, through a launcher that starts several ranks on each simulated node."""

import json
import os
import re
import shlex
import signal
import subprocess
import time

import pytest
from harness import BIN, DATASTAGE, MIB, Cluster, finish, make_tree, run, snapshot, start
from test_nccl import Gpus

COMPARE = BIN / "datastage-compare"
SCRATCH = "my scratch;"


@pytest.fixture
def pair(tmp_path):
    cluster = Cluster(tmp_path / "nodes", ranks=(2, 2))
    make_tree(cluster.nodes[0], {f"{SCRATCH}/precious": 10})
    return cluster


@pytest.fixture
def source(tmp_path):
    root = make_tree(tmp_path / "it's <data>", {"large": MIB + 5, "locked/small": 100})
    (root / "locked").chmod(0o555)
    return root


def begin(tmp_path, launcher, *args):
    (tmp_path / "out").mkdir()
    return start([COMPARE, "--launcher", shlex.join(map(str, launcher)), *args], cwd=tmp_path / "out")


def results(tmp_path):
    assert sorted(os.listdir(tmp_path / "out")) == ["datastage-compare.html", "datastage-compare.json"]
    found = json.loads((tmp_path / "out/datastage-compare.json").read_text())
    return found["verdict"], {variant["name"]: variant for variant in found["variants"]}


def assert_scratch_is_as_it_was(cluster):
    assert [os.listdir(node / SCRATCH) for node in cluster.nodes] == [["precious"], []]


def test_launcher_without_quotes_is_explained(tmp_path):
    result = run(COMPARE, "--launcher", "srun", "-N", 2, "source", "scratch", cwd=tmp_path, status=2)
    assert "'-N' (a COMMAND of several words needs quotes)" in result.stderr


def test_variants_are_measured_or_skipped_and_leave_nothing(tmp_path, pair, source):
    before = snapshot(source)
    launcher = ["CUDA_VISIBLE_DEVICES=", *pair.launcher()]
    done = finish(begin(tmp_path, launcher, "--runs=1", "--variant", " <B>=-b 1M", "--only",
                        "NCCL, per-node,<b>", "--before", "sh -c 'echo >>before'", source, SCRATCH))
    verdict, variants = results(tmp_path)
    assert verdict["choice"] == "none" and list(variants) == ["nccl", "per-node", "<b>"]
    assert re.search(r"^nccl +skipped: .*cannot use NCCL.*; likewise on n1$", done.stdout, re.M)
    for name in ("per-node", "<b>"):
        assert [(one["nodes"], one["bytes"]) for one in variants[name]["runs"]] == [(2, MIB + 105)]
    assert re.search(r"^Found: .*per-node", done.stdout, re.M)
    assert [(node / "before").read_text() for node in pair.nodes] == ["\n" * 3] * 2
    assert_scratch_is_as_it_was(pair)
    assert snapshot(source) == before

    page = (tmp_path / "out/datastage-compare.html").read_text()
    assert "&lt;b&gt;" in page and "it's &lt;data&gt;" in page and "<data>" not in page
    assert not re.search(r"<script|<link|src=|href=|url\(|\bnan\b", page)


def test_network_only_interleaves_and_judges(tmp_path):
    cluster = Cluster(tmp_path / "nodes", ranks=(1, 1))
    launcher = Gpus(tmp_path / "gpus").command(cluster, slow="exchange")
    done = finish(begin(tmp_path, launcher, "--network-only=8M", "--variant=nccl=-b 256K",
                        "--only=mpi,nccl,per-node"))
    verdict, variants = results(tmp_path)
    assert re.findall(r"^(\w+), run", done.stderr, re.M) == ["mpi", "nccl", "nccl", "mpi", "mpi", "nccl"]
    assert variants["per-node"]["state"] == "skipped"
    for name in ("mpi", "nccl"):
        runs = variants[name]["runs"]
        assert {(one["backend"], one["bytes"]) for one in runs} == {(name, 8 * MIB)}
        assert variants[name]["median_rate"] == sorted(one["rate"] for one in runs)[1]
        assert {"name": "move", "seconds": runs[0]["seconds"]} in runs[0]["phases"]
    assert verdict["choice"] != "none" and done.stdout.endswith(f"Verdict: {verdict['text']}\n")
    assert not any(os.listdir(node) for node in cluster.nodes)


def test_a_wrong_copy_fails_its_variant(tmp_path, pair, source):
    spoil = 'case "$DATASTAGE_NODE_NAME $*" in n1*--verify*) echo | tee -a */*/*/copy/large;; esac; exec "$@"'
    launcher = [*pair.launcher(), "sh", "-c", spoil, "sh"]
    done = finish(begin(tmp_path, launcher, "--only=mpi", source, SCRATCH), status=1)
    variant = results(tmp_path)[1]["mpi"]
    assert (variant["state"], variant["runs"]) == ("failed", []) and "did not verify" in variant["reason"]
    assert re.search("n1.*large", done.stderr)
    assert_scratch_is_as_it_was(pair)


def test_reasons_come_from_reports_whatever_the_launcher_prints(tmp_path, source):
    launcher = ["sh", "-c", 'echo "datastage: a decoy"; exec "$@"', "sh"]
    done = finish(begin(tmp_path, launcher, "--variant=small=--memory=1", "--variant=typo=--memroy=1G",
                        "--only=small,typo", source, tmp_path / "scratch"), status=2)
    variants = results(tmp_path)[1]
    assert re.match(r"error on .*: --memory takes a size", variants["small"]["reason"])
    # Options that cannot be parsed leave no report, so all that was printed is passed on.
    assert variants["typo"]["state"] == "skipped" and "unrecognised option '--memroy=1G'" in done.stderr


def test_an_interrupted_comparison_tidies_up(tmp_path, pair, source):
    process = begin(tmp_path, pair.launcher(), "--runs=1000", "--only=mpi", source, SCRATCH)
    while process.poll() is None and not any(pair.nodes[1].glob("*/*/*/copy")):
        time.sleep(0.01)
    process.terminate()
    finish(process, status=128 + signal.SIGTERM)
    assert_scratch_is_as_it_was(pair)
    assert results(tmp_path)[0]["choice"] == "none"


def test_runs_start_cold(tmp_path, source):
    def cached():
        return int(run("fincore", "-nbo", "RES", source / "large").stdout)

    if subprocess.getoutput(f"command -v fincore && stat -fc %T {tmp_path}").split()[1:] in ([], ["tmpfs"]):
        pytest.skip("needs fincore and a file system with a page cache to empty")
    assert cached() > 0
    run(COMPARE, "--on-node=prepare", tmp_path / "scratch", "token", "1", source)
    assert cached() == 0


def test_any_report_can_be_drawn(tmp_path, source):
    run(DATASTAGE, "--report", tmp_path / "good.json", "-r", source, tmp_path / "copy")
    run(DATASTAGE, "--report", tmp_path / "bad.json", tmp_path / "<missing>", tmp_path / "copy", status=3)
    report = json.loads((tmp_path / "good.json").read_text())
    samples = {"seconds": [1, 3], "rx_bytes": [2e6, 10e6], "tx_bytes": [0, 0]}
    report["nics"] = [
        {"name": "<ib0>", "fabric": "RoCE", "nodes": 2, "tx_bytes": 0, "rx_bytes": 10e6, "samples": samples}]
    (tmp_path / "good.json").write_text(json.dumps(report))

    out = run(COMPARE, "--draw", "good.json", "bad.json", cwd=tmp_path).stdout
    assert re.search(r"good.json .* <ib0> 5 MB\nbad.json +failed: .*<missing>", out)
    page = (tmp_path / "good.html").read_text()
    # 1 MB/s for one second and 2 MB/s for two, on axes that end at 3 s and 2 MB/s.
    assert 'd="M70 170V90.0H219.3V10.0H518.0"><title>&lt;ib0&gt;' in page
    assert all(f"<title>{phase['name']}: " in page for phase in report["phases"]) and "<missing>" not in page
    assert "not a report" in run(COMPARE, "--draw", tmp_path / "good.html", status=2).stderr
    samples["rx_bytes"].pop()
    (tmp_path / "cut.json").write_text(json.dumps(report))
    assert "samples differ in length" in run(COMPARE, "--draw", tmp_path / "cut.json", status=2).stderr


def test_page_shows_one_slow_node_among_2048(tmp_path, source):
    run(DATASTAGE, "--report", tmp_path / "run.json", "-r", source, tmp_path / "copy")
    report = json.loads((tmp_path / "run.json").read_text())
    rates = {"storage": None, "nic": 4e10, "disk": None, "cpu": None}
    report["nodes"] = [{**report["nodes"][0], "host": f"<n{at}>", "rates": rates} for at in range(2048)]
    report["nodes"][1023]["rates"] = {**rates, "nic": 1e10}
    report.update(bottleneck="transfer", slow_nodes=[
        {"host": "<n1023>", "cause": "nic", "slowdown": 4, "rate": 1e10, "typical_rate": 4e10}])
    (tmp_path / "run.json").write_text(json.dumps(report))

    assert "NIC of <n1023> is 4.0 times slower" in run(COMPARE, "--draw", tmp_path / "run.json").stdout
    page = (tmp_path / "run.html").read_text()
    assert re.search(r"</h1>\s*<div[^>]*><p[^>]*>The NIC of &lt;n1023&gt; set the pace", page)
    assert page.count('<circle class="node"') == 2048 and "<n1" not in page and "<data>" not in page
    # In the middle of the panel, and a quarter of the way up.
    assert re.findall(r'<circle class="slow" cx="(\d+)\.\d" cy="(\d+)', page) == [("299", "115")]


def test_reports_of_the_first_release_can_be_drawn(tmp_path, source):
    run(DATASTAGE, "--report", tmp_path / "run.json", "-r", source, tmp_path / "copy")
    report = json.loads((tmp_path / "run.json").read_text())
    for field in "sources destination options date job_id failed_hosts slow_nodes advice".split():
        del report[field]
    for field in "share_files share_bytes rates".split():
        del report["nodes"][0][field]
    (tmp_path / "run.json").write_text(json.dumps(report))
    run(COMPARE, "--draw", tmp_path / "run.json")
    assert "1.05 MB in 2 files to 1 node" in (tmp_path / "run.html").read_text()


@pytest.mark.parametrize("args, message", [
    (["a", "b"], "--launcher"),
    (["-l", "env", "a"], "SOURCE and SCRATCH"),
    (["-l", "env 'x", "a", "b"], "unclosed quote"),
    (["-l", "env", "--only=mpx", "a", "b"], "out of mpi mpi-unbound nccl per-node"),
    (["-l", "env", "--variant=fast", "a", "b"], "NAME=OPTIONS"),
    (["-l", "env", "-o", "absent/x", "a", "b"], "cannot write files at 'absent/x'"),
    (["-l", "no-such-launcher", "a", "b"], "no-such-launcher"),
    (["--on-node=remove", ".", "x/../.."], "does not name a comparison"),
])
def test_mistakes_are_refused(tmp_path, args, message):
    assert message in run(COMPARE, *args, cwd=tmp_path, status=2).stderr
    assert not os.listdir(tmp_path)
