#!/usr/bin/env python3
"""Coflow schedulers and placers on generated coflows, and Table 1 of the 2D-Placement paper on Facebook's trace."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from common import CASES, data, print_table, ratios, seeded, spread

PLACERS = ["neat", "2d", "least-delay"]
SCALES = [0.5, 0.75, 1.0, 1.25, 1.5]
# 2D-Placement's mean coflow time over Neat's at each scale, as published.
PUBLISHED = {"varys": [1.00, 0.96, 0.79, 0.74, 0.78], "aalo": [0.87, 0.82, 0.77, 0.77, 0.87]}


def generated(seeds: int) -> Iterator[list[str]]:
    def times(scheduler: str, placer: str) -> list[float]:
        runs = seeded("coflows", {"policy.scheduler": scheduler, "policy.placer": placer}, seeds)
        return [run["coflows"]["mean_s"] for run in runs]

    baseline = times("fair", "given")
    choices = [(name, "given") for name in ("varys", "aalo", "sincronia")] + [("varys", name) for name in PLACERS]
    for scheduler, placer in choices:
        yield [f"`{scheduler}`", f"`{placer}`", spread(ratios(times(scheduler, placer), baseline), ".2f")]


def facebook() -> Iterator[list[str]]:
    def time(scheduler: str, placer: str, scale: float) -> float:
        settings = {
            "workload.trace.path": data("coflow-benchmark/FB2010-1Hr-150-0.txt"),
            "workload.trace.size_scale": scale,
            "policy.scheduler": scheduler,
            "policy.placer": placer,
            "policy.aalo.demote": "at-reschedule",
        }
        return float(seeded(CASES / "coflows" / "switch.toml", settings, 1)[0]["coflows"]["mean_s"])

    for scheduler, published in PUBLISHED.items():
        neat, *others = ([time(scheduler, placer, scale) for scale in SCALES] for placer in PLACERS)
        yield [f"`{scheduler}`", spread(published, ".2f"), *(spread(ratios(own, neat), ".2f") for own in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["generated", "facebook"])
    parser.add_argument("--seeds", type=int, default=10, help="for `generated`")
    arguments = parser.parse_args()
    if arguments.table == "generated":
        print_table(["Scheduler", "Placer", "Mean coflow time over that of `fair`"], generated(arguments.seeds))
    else:
        print_table(["Scheduler", "`2d`, as published", "`2d`", "`least-delay`"], facebook())


if __name__ == "__main__":
    main()
