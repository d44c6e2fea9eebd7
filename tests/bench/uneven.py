"""Clusters whose nodes are not alike: a client that stops, a slow NIC, and one cold node among warm ones."""

from rig import Rig, dataset, table

STORAGE = Rig(nic_mbps=60, source_mbps=70, latency_us=1000)
LAPS = 3

# The run ends only once the hung call does, so the client goes on after the DONE line.
STOPPED_CLIENT = """
client=$(pgrep --ns "$(<$CLUSTER/n1/pid)" --nslist mnt slowfs)
((!STOP)) || { sleep 4; kill -STOP $client; } &
start=$EPOCHREALTIME
stage | {
  sed '/^DONE/q' >/dev/null
  note done "$(awk "BEGIN {print $EPOCHREALTIME - $start}")"
  kill -CONT $client
}
note served "$(served)"
compare_copies
"""

SLOW_NIC = """
cap="root tbf rate ${RATE}mbps burst 512kb limit 16mb"
for rail in 0 1; do tc qdisc replace dev n2r$rail $cap; on n2 tc qdisc replace dev rail$rail $cap; done
timed seconds stage --min-nodes 4 2>/dev/null
note served "$(served)"
compare_copies
"""

COLD_NODE = """
carried() { cat /sys/class/net/n*r?/statistics/rx_bytes | awk '{sum += $1} END {printf "%.0f", sum}'; }
stage >/dev/null
timed unchanged stage
wipe n3
before=$(carried)
timed seconds stage
note carried $(($(carried) - before))
compare_copies
"""

CPU = """
timed seconds stage
reported cpu .cpu_seconds
compare_copies
"""


def uneven(seed: str) -> None:
    source = dataset("checkpoint", seed)
    size = sum(path.stat().st_size for path in (source / "data").iterdir())

    healthy, stopped = (STORAGE.run(STOPPED_CLIENT, source, LAPS, STOP=stop) for stop in (0, 1))
    five = Rig(nodes=5, nic_mbps=60, source_mbps=70, latency_us=1000)
    even, slow = (five.run(SLOW_NIC, source, LAPS, RATE=rate) for rate in (60, 6))
    table("Bad nodes", ["Case", "Healthy (s)", "With the fault (s)", "Source bytes per byte"], [
        ["One client of four stops for good", healthy["done"], stopped["done"], stopped["served"] / size],
        ["One node of five has NICs at a tenth", even["seconds"], slow["seconds"], slow["served"] / size]])

    seven = Rig(nodes=7, nic_mbps=40, latency_us=1000)
    cold = seven.run(COLD_NODE, source, LAPS)
    floor = size / (seven.rails * seven.nic_mbps * 1e6)
    table("One cold node among seven",
          ["Seconds", "Unchanged (s)", "Copies on the wire", "Of its NICs' rate"],
          [[cold["seconds"], cold["unchanged"], cold["carried"] / size,
            floor / (cold["seconds"] - cold["unchanged"])]])

    uncapped = Rig().run(CPU, laps=LAPS, FROM=source)
    table("Four nodes, uncapped, to tmpfs", ["Seconds", "CPU seconds per GB received"],
          [[uncapped["seconds"], uncapped["cpu"] / (4 * size / 1e9)]])
