"""More nodes than one team holds, over real MPI: chunks go down columns, and idle columns take them over."""

import re
import shutil
import signal

import pytest
from faults import assert_staged, assert_unpublished, stage
from harness import MIB, Cluster, make_tree

NODES = 11
# So little memory makes three teams of width three, or two of width five. Some have a spare node.
WIDTHS = pytest.mark.parametrize("memory", ["4M", "5M"])


@pytest.fixture
def source(tmp_path):
    small = {f"small/{number}": 5000 * number for number in range(20)}
    return make_tree(tmp_path / "source", {"large": 6 * MIB + 1, **small})


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path / "nodes", ranks=(1,) * NODES)


def keep_only_one_copy(cluster, source, node):
    stage(cluster, source)
    for other in cluster.nodes[:node] + cluster.nodes[node + 1:]:
        shutil.rmtree(other)
        other.mkdir()


@WIDTHS
def test_one_warm_node_feeds_all_teams(cluster, source, memory):
    keep_only_one_copy(cluster, source, 3)
    run = stage(cluster, source, "--memory", memory, rules=["call=MPI_Irecv path=data do=log"])
    assert_staged(cluster, source)
    assert run.source_bytes() == 0
    # Its own column gets the chunks by broadcast, and all others by hand-over.
    assert len({event.rank for event in run.events("log")}) >= NODES - 2


@WIDTHS
def test_a_read_error_ends_all_teams_and_their_work_is_kept(cluster, source, memory):
    rule = f"call=pread path={source}/small/19 do=EIO"
    run = stage(cluster, source, "--memory", memory, rules=[rule], status=3)
    assert run.error().endswith("small/19': Input/output error")
    assert_unpublished(cluster)
    assert stage(cluster, source, "--memory", memory).source_bytes() < 6 * MIB
    assert_staged(cluster, source)


def test_a_write_error_among_hand_overs_ends_all_teams(cluster, source):
    keep_only_one_copy(cluster, source, 0)
    rule = "call=pwrite path=large rank=9 after=3 do=ENOSPC"
    run = stage(cluster, source, "--memory=4M", rules=[rule], status=4)
    assert re.match(r"datastage: error on n9 .* No space left on device", run.error())
    assert not any((node / "data").exists() for node in cluster.nodes[1:])


def test_damage_on_the_way_down_a_column_is_caught(cluster, source):
    run = stage(cluster, source, "--memory=4M", rules=["call=MPI_Irecv path=data rank=5 do=flip"], status=5)
    assert "was damaged in transit" in run.error()
    assert_unpublished(cluster)


def test_a_stopped_rank_is_named_through_the_tree(cluster, source):
    rule = f"call=MPI_Iallgatherv rank=10 after=2 do=signal value={signal.SIGSTOP:d}"
    run = stage(cluster, source, "--memory=4M", "--timeout=4", rules=[rule], status=None)
    assert run.status != 0 and "on n10 (rank 10, phase move): stalled" in run.error()
    assert_unpublished(cluster)
