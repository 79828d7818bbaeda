#!/usr/bin/env python3
"""VMs under congestion that moves: inferred capacities against the truth, the topology alone, and never moving."""

from __future__ import annotations

import argparse

from common import CASES, print_table, seeded, spread

CONTROLLERS: dict[str, dict[str, object]] = {
    "Sees the true capacities": {"policy.capacity": "oracle"},
    "Infers them from probes": {},
    "Knows only the topology": {"policy.capacity": "nominal"},
    "Places at random and never moves": {"policy.placer": "random", "policy.rebalance": False},
}


def row(name: str, seeds: int) -> list[str]:
    runs = seeded(CASES / "policies" / "moving-congestion.toml", CONTROLLERS[name], seeds)
    bills = [run["workloads"]["app"]["vms"] for run in runs]
    times, moves = [run["jobs"]["max_s"] for run in runs], [bill["moves"] for bill in bills]
    return [name, spread(times, ",.0f"), spread(moves, "g"), spread([bill["probe_share"] for bill in bills], ".0%")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    header = ["Controller", "Time to finish, s", "Moves", "Probes' VM time over the workers'"]
    print_table(header, (row(name, seeds) for name in CONTROLLERS))


if __name__ == "__main__":
    main()
