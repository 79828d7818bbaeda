#!/usr/bin/env python3
"""How close the testbed's probes, and iperf3 in a lab, come to the rates that links allow."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from common import CASES, measure, overrides, print_table, rackem
from labs import lab

TWO_RACKS = CASES / "modes" / "two-racks.toml"
PAYLOAD_SHARE = 1448 / 1514


def probe(settings: Mapping[str, object], *options: str) -> float:
    path = ["--mode", "testbed", "--from", "h0", "--to", "h4"]
    return float(rackem("probe", TWO_RACKS, *path, *options, *overrides(settings)).json["bits_per_second"])


def iperf3(settings: Mapping[str, object]) -> float:
    with lab(TWO_RACKS, settings) as network:
        network.serve_iperf3("h4", 5201)
        report = measure(network.command("h0", "iperf3", "--client", "h4", "--time", 2, "--json")).json
    return float(report["end"]["sum_received"]["bits_per_second"])


def idle_paths() -> Iterator[list[str]]:
    for megabits in (10, 100, 1000):
        for queue in ("fifo", "fair"):
            rate = f"{megabits}Mbit/s"
            settings = {"topology.rate": rate, "topology.uplink_rate": rate, "topology.queue": queue}
            payload, probed, measured = megabits * 1e6 * PAYLOAD_SHARE, probe(settings), iperf3(settings)
            yield [rate, queue, *(f"{ratio - 1:+.2%}" for ratio in (probed / payload, measured / payload))]


def shared_paths(folder: Path) -> Iterator[list[str]]:
    for others in (1, 3, 9):
        flows = folder / "flows.csv"
        flows.write_text("src,dst,bytes\n" + "".join(f"h{1 + n % 3},h{5 + n % 3},1000000000\n" for n in range(others)))
        probed = probe({"topology.uplink_rate": "100Mbit/s", "workload.mix.path": flows}, "--with-traffic")
        yield [str(others), f"{probed / (100e6 * PAYLOAD_SHARE / (others + 1)) - 1:+.2%}"]


def main() -> None:
    print_table(["Idle path", "Queue", "Probe against the payload rate", "iperf3 against it"], idle_paths())
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Other flows on a fair uplink", "Probe against the fair share"], shared_paths(Path(folder)))


if __name__ == "__main__":
    main()
