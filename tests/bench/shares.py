"""--from against sbcast, and --split against each node copying its own share."""

import shutil

from rig import Rig, dataset, empty_job, table

LAPS = 3

FROM_ONE = """
cp -r $DATA/data $CLUSTER/n1/local
timed empty launch $RAILS $EMPTY_JOB
timed seconds launch $RAILS datastage -q --from n1 -r $LOCAL/data $LOCAL/data
FROM=$DATA compare_copies
"""

SBCAST = """
eval "$(slurm-up)"
timed seconds salloc -Q -N $NODES sbcast $DATA/data/* $LOCAL/copy
"""

SPLIT = """
timed empty launch $RAILS $EMPTY_JOB
timed seconds stage --split --copies 2
note served "$(served)"
for node in n0 n1 n2 n3; do on $node "ls $LOCAL/data >$CLUSTER/$node/share"; done
timed reshuffle stage --split --copies 2 --seed 1 2>/dev/null
note served_again "$(served)"
stage --split --copies 2 --seed 1 --verify >/dev/null

wipe n0 n1 n2 n3
copy_shares() {
  for node in n0 n1 n2 n3; do
    on $node "cd $SHARED/data; xargs -P 4 -n 1 cp -t $LOCAL <$CLUSTER/$node/share" &
  done
  wait
}
timed own copy_shares
"""


def shares(seed: str) -> None:
    source = dataset("checkpoint", seed)
    size = sum(path.stat().st_size for path in (source / "data").iterdir())

    def from_row(nodes: int) -> list[object]:
        rig = Rig(nodes=nodes, rails=4, nic_mbps=14)
        floor = size / (rig.rails * rig.nic_mbps * 1e6)
        run = rig.run(FROM_ONE, laps=LAPS, DATA=source, EMPTY_JOB=empty_job())
        has_peer = nodes == 4 and shutil.which("sbcast")  # On ten nodes it takes minutes.
        peer = rig.run(SBCAST, DATA=source)["seconds"] if has_peer else float("nan")
        return [nodes, floor, run["seconds"], floor / (run["seconds"] - run["empty"]), peer]

    table("--from", ["Nodes", "Floor (s)", "Seconds", "Net of floor", "sbcast (s)"], map(from_row, (4, 10)))

    source = dataset("shards", seed)
    size = sum(path.stat().st_size for path in (source / "data").iterdir())
    rig = Rig(nic_mbps=60, source_mbps=70, latency_us=1000)
    run = rig.run(SPLIT, source, LAPS, EMPTY_JOB=empty_job())
    table("--split --copies 2",
          ["Seconds", "Net of floor", "Source bytes per byte", "cp on each node (s)", "Reshuffle (s)",
           "Its source bytes"],
          [[run["seconds"], size / (rig.source_mbps * 1e6) / (run["seconds"] - run["empty"]),
            run["served"] / size, run["own"], run["reshuffle"], run["served_again"] - run["served"]]])
