#!/usr/bin/env python3
"""Collectives in packet mode against their ideal times, and what policies do to the example's training jobs."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from common import print_table, seeded, spread

RANKS, SIZE = 6, 120e6
PAYLOAD_BYTES_PER_S = 1.25e8 * 1448 / 1514
# The operation, its algorithm, and how often the buffer passes each rank.
OPERATIONS = [("all-reduce", "ring", 2), ("all-reduce", "halving-doubling", 2), ("all-to-all", "direct", 1)]
JOBS = ["language", "vision"]


def collectives(seeds: int) -> Iterator[list[str]]:
    def excess(op: str, algorithm: str, laps: int, queue: str) -> str:
        settings = {
            "mode": "packet",
            "topology": f"{{ kind = 'switch', hosts = {RANKS}, rate = '1Gbit/s', queue = '{queue}' }}",
            "transport": "{}",
            "workload.sum": f"{{ kind = 'collective', op = '{op}', algorithm = '{algorithm}', size = '{SIZE:.0f}B' }}",
        }
        ideal = laps * (RANKS - 1) / RANKS * SIZE / PAYLOAD_BYTES_PER_S
        return spread([run["jobs"]["mean_s"] / ideal - 1 for run in seeded("collective", settings, seeds)], "+.1%")

    for op, algorithm, laps in OPERATIONS:
        yield [f"`{op}` by `{algorithm}`", *(excess(op, algorithm, laps, queue) for queue in ("fair", "fifo"))]


def policies(seeds: int) -> Iterator[list[str]]:
    for placer, balance in [("random", "ecmp"), ("random", "spray"), ("affinity", "ecmp")]:
        settings = {"policy.placer": placer, "policy.scheduler": "fair", "topology.balance": balance}
        runs = seeded("training", settings, seeds)
        times = ([run["workloads"][job]["iteration_s"] * 1e3 for run in runs] for job in JOBS)
        yield [f"`{placer}`", f"`{balance}`", *(spread(own, ".0f") for own in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    print_table(["Collective", "`fair` queues", "`fifo` queues"], collectives(seeds))
    print_table(["Placer", "Balancer", *(f"`{job}`, ms" for job in JOBS)], policies(seeds))


if __name__ == "__main__":
    main()
