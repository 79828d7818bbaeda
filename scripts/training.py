#!/usr/bin/env python3
"""Collectives and training jobs: speed on 1,024 ranks, and each mode against the closed forms."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from common import CASES, overrides, print_table, rackem

PAYLOAD_SHARE = 1448 / 1514
# The rate in Gbit/s and the buffer in bytes. Real sockets need a rate that any machine carries.
SIZES = {"flow": (10.0, 400e6), "packet": (1.0, 120e6), "testbed": (0.1, 24e6)}
OPERATIONS = [
    ("all-reduce", "ring", 2),
    ("all-reduce", "halving-doubling", 2),
    ("reduce-scatter", "ring", 1),
    ("all-gather", "ring", 1),
    ("all-to-all", "direct", 1),
]


def speed(repeats: int) -> Iterator[list[str]]:
    cases: list[tuple[str, str, Mapping[str, object]]] = [
        ("Ring all-reduce", "ring", {}),
        ("Ring all-reduce, placed at random", "ring", {"policy.placer": "random"}),
        ("Transformer, eight ranks to a host", "transformer", {}),
        ("Tensor parallelism across the network", "networked", {}),
    ]
    for name, case, settings in cases:
        runs = [rackem("run", CASES / "training" / f"{case}.toml", *overrides(settings)) for _ in range(repeats)]
        wall_s, peak_mb = statistics.median(run.wall_s for run in runs), max(run.peak_mb for run in runs)
        yield [name, f"{runs[0].json['flows']['finished']:,}", f"{wall_s:.2f}", f"{peak_mb:.0f}"]


def time_of(mode: str, queue: str, hosts: int, workload: str) -> float:
    """The time of a job on one switch."""
    delay = "0s" if mode == "flow" else "5us"
    topology = f"kind = 'switch', hosts = {hosts}, rate = '{SIZES[mode][0]}Gbit/s', delay = '{delay}'"
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "scenario.toml"
        scenario.write_text(f"topology = {{ {topology} }}\nworkload.job = {{ {workload} }}\n", encoding="utf-8")
        return float(rackem("run", scenario, "--mode", mode, "--set", f"topology.queue={queue}").json["jobs"]["mean_s"])


def error(mode: str, queue: str, ranks: int, op: str, algorithm: str, laps: int) -> float:
    gbps, size = SIZES[mode]
    time = time_of(
        mode, queue, ranks, f"kind = 'collective', op = '{op}', algorithm = '{algorithm}', size = '{size:.0f}B'"
    )
    return time / (laps * (ranks - 1) / ranks * size / (gbps * 1.25e8 * PAYLOAD_SHARE)) - 1


def closed_forms(networks: list[tuple[str, str]], ranks: int) -> Iterator[list[str]]:
    for op, algorithm, laps in OPERATIONS:
        errors = [error(mode, queue, ranks, op, algorithm, laps) for mode, queue in networks]
        yield [f"`{op}` by `{algorithm}`", *(f"{share:+.2%}" for share in errors)]
    pipeline = f"kind = 'training', pipeline = {ranks}, microbatches = 8, forward = '10ms', backward = '20ms'"
    errors = [time_of(mode, queue, ranks, pipeline) / ((ranks + 7) * 0.03) - 1 for mode, queue in networks]
    yield ["A pipeline", *(f"{share:+.2%}" for share in errors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["speed", "closed-forms"])
    parser.add_argument("--repeats", type=int, default=3, help="how often each speed is measured")
    parser.add_argument("--modes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--ranks", type=int, default=6)
    arguments = parser.parse_args()
    if arguments.table == "speed":
        print_table(["Run", "Transfers", "Median time, s", "Peak memory, MB"], speed(arguments.repeats))
    else:
        networks = [(mode, queue) for mode in arguments.modes for queue in ("fair", "fifo")]
        header = [f"{mode.title()}, `{queue}`" for mode, queue in networks]
        print_table(["Work", *header], closed_forms(networks, arguments.ranks))


if __name__ == "__main__":
    main()
