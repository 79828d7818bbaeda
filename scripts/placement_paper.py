#!/usr/bin/env python3
"""Table 1 of the 2D-Placement paper and its per-coflow comparison, with least-delay and the lower bound beside them."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from common import CASES, data, overrides, print_table, rackem

PLACERS = ["neat", "2d", "least-delay"]
SCALES = [0.5, 0.75, 1.0, 1.25, 1.5]
# 2D-Placement's mean coflow time over Neat's, as published.
PUBLISHED = {
    "aalo": dict(zip(SCALES, [0.87, 0.82, 0.77, 0.77, 0.87])),
    "varys": dict(zip(SCALES, [1.00, 0.96, 0.79, 0.74, 0.78])),
}


def compare(scheduler: str, scale: float, jobs: list[str]) -> Any:
    """One row of `rackem compare` for each placer."""
    settings = {
        "workload.trace.path": data("coflow-benchmark/FB2010-1Hr-150-0.txt"),
        "workload.trace.size_scale": scale,
        "policy.scheduler": scheduler,
        "policy.aalo.demote": "at-reschedule",
    }
    vary = ["--vary", f"policy.placer={','.join(PLACERS)}", "--metric", "coflows.mean_s"]
    return rackem("compare", CASES / "coflows" / "switch.toml", *overrides(settings), *vary, *jobs).json["rows"]


def means(scheduler: str, scale: float, rows: Any) -> list[str]:
    neat, *others = (row["metrics"][0]["mean"] for row in rows)
    times = [f"{time:.2f}" for time in (rows[0]["runs"][0]["coflows"]["bound_mean_s"], neat, *others)]
    ratios = [f"{ratio:.2f}" for ratio in (PUBLISHED[scheduler][scale], *(mean / neat for mean in others))]
    return [scheduler, f"{scale:g}", *times, *ratios]


def paired(scheduler: str, rows: Any) -> Iterator[list[str]]:
    for placer, row in zip(PLACERS[1:], rows[1:]):
        yield [scheduler, placer, *(f"{group['mean_ratio']:.3f}" for group in row["paired"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", choices=SCALES, default=SCALES, help="of the trace's sizes")
    parser.add_argument("--jobs", help="runs at once [default: one for each core]")
    arguments = parser.parse_args()
    jobs = ["--jobs", arguments.jobs] if arguments.jobs else []
    tables = {(name, scale): compare(name, scale, jobs) for name in PUBLISHED for scale in arguments.scales}
    header = ["Scheduler", "Scale", "Bound, s", *(f"`{placer}`, s" for placer in PLACERS)]
    header += ["`2d` / `neat`, published", "`2d` / `neat`", "`least-delay` / `neat`"]
    print_table(header, (means(name, scale, rows) for (name, scale), rows in tables.items()))
    by_coflow = [row for (name, scale), rows in tables.items() if scale == 1 for row in paired(name, rows)]
    print_table(
        ["Scheduler", "Placer", "Mean of each coflow's time over its time with `neat`", "Large", "Small"], by_coflow
    )


if __name__ == "__main__":
    main()
