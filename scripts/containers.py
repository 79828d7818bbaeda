#!/usr/bin/env python3
"""The placers of containers on a production cluster, in the Blender paper's setting, and under traffic that drifts."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from common import data, print_table, rackem, ratios, seeded, spread

TRAFFIC = ["even", "local-first"]


def scores(cluster: object, settings: dict[str, object], seeds: int) -> list[Any]:
    """The scores of each seed, none of which may break a constraint."""
    found = [run["scores"] for run in seeded(cluster, settings, seeds)]
    if broken := [violation for run in found for violation in run["violations"]]:
        raise SystemExit(f"a constraint was broken: {broken[0]}")
    return found


def m3(seeds: int) -> None:
    """The share of M3's traffic that stays on a machine."""
    cluster = data("bytedance/M3.json")

    def body() -> Iterator[list[str]]:
        given: dict[str, list[object]] = {
            "As in production": ["--placer", "given"],
            "A published placement": ["--score", data("bytedance/published-placement-a.json")],
        }
        for name, flags in given.items():
            results = (rackem("place", cluster, *flags, "--traffic", how).json for how in TRAFFIC)
            yield [name, *(f"{result['scores']['on_machine']:.1%}" for result in results)]
        for placer in ["ca-wfd", "sbp", "blender", "affinity"]:
            runs = (scores(cluster, {"policy.placer": placer, "balancing": how}, seeds) for how in TRAFFIC)
            yield [f"`{placer}`", *(spread([run["on_machine"] for run in column], ".1%") for column in runs)]

    print_table(["Placement", *(f"`{how}`" for how in TRAFFIC)], body())


def paper(seeds: int) -> None:
    """Blender's cost and the variance of its machines' CPU use, each over a baseline's."""

    def body() -> Iterator[list[str]]:
        for sizes in ["production", "small"]:
            ours, *baselines = (
                scores("generated", {"generate.applications": sizes, "policy.placer": placer}, seeds)
                for placer in ["blender", "sbp", "ca-wfd"]
            )
            for name, theirs in zip(["sbp", "ca-wfd"], baselines, strict=True):
                costs = ratios(*([run["cost"] for run in runs] for runs in (ours, theirs)))
                variances = ratios(*([run["cpu"]["variance"] for run in runs] for runs in (ours, theirs)))
                yield [f"`{sizes}`", f"`{name}`", spread(costs, ".2f"), spread(variances, ".2f")]

    print_table(["Applications", "Baseline", "Cost", "Variance of CPU use"], body())


def drift(seeds: int) -> None:
    """The mean call of the example `services-drift` with containers that move, over that with containers that stay."""

    def calls(placer: str, rebalance: bool) -> list[float]:
        runs = seeded("services-drift", {"policy.placer": placer, "policy.rebalance": rebalance}, seeds)
        return [run["jobs"]["mean_s"] for run in runs]

    body = ([f"`{own}`", spread(ratios(calls(own, True), calls(own, False)), ".2f")] for own in ["blender", "affinity"])
    print_table(["Placer", "Mean call, moving over staying"], body)


def main() -> None:
    tables = {table.__name__: table for table in [m3, paper, drift]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.seeds)


if __name__ == "__main__":
    main()
