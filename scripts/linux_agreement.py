#!/usr/bin/env python3
"""Packet mode against the kernel's own TCP, on the cases in tests/cases/linux and on variations of them.

Both run each case with the same seeds, and a statistic is taken over the flows of all seeds together. A testbed run
that did not keep up is tried again. The exit status is 1 if a tolerance is missed.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import CASES, data, overrides, print_table, rackem, rows, spread

TRIES = 3
Settings = Mapping[str, object]


@dataclass(frozen=True)
class Statistic:
    name: str
    # Of some runs' result folders.
    measure: Callable[[Sequence[Path]], float]
    # A share of the testbed's figure, or else percentage points.
    tolerance: float
    in_points: bool = False


def of_times(
    name: str, summarize: Callable[[list[float]], float], tolerance: float, sizes: range | None = None
) -> Statistic:
    def measure(folders: Sequence[Path]) -> float:
        flows = [row for folder in folders for row in rows(folder / "flows.csv")]
        times = [1e3 * float(row["fct_s"]) for row in flows if sizes is None or int(row["bytes"]) in sizes]
        return summarize(times) if times else math.nan

    return Statistic(f"{name}, ms", measure, tolerance)


def means_by_size(edges: Sequence[int], tolerances: Sequence[float]) -> list[Statistic]:
    names = [f"mean under {edge // 1000:,} kB" for edge in edges] + ["mean above"]
    spans = [range(low, high) for low, high in zip([0, *edges], [*edges, 2**53], strict=True)]
    return [
        of_times(name, statistics.mean, most, span) for name, most, span in zip(names, tolerances, spans, strict=True)
    ]


def first_share(folders: Sequence[Path]) -> float:
    flows = [row for folder in folders for row in rows(folder / "flows.csv")]
    first = sum(int(row["delivered_bytes"]) for row in flows if row["workload"] == "bbr")
    return 100 * first / sum(int(row["delivered_bytes"]) for row in flows)


def mean_queue(folders: Sequence[Path]) -> float:
    links = [row for folder in folders for row in rows(folder / "links.csv") if row["to"] == "h0"]
    return statistics.mean(float(row["mean_queue_bytes"]) for row in links) / 1e3


def pair(small: str, large: str) -> Settings:
    return {"workload.pair.list.0.size": small, "workload.pair.list.1.size": large}


def against(congestion: str, buffer: str) -> Settings:
    return {"workload.rival.transport.congestion": congestion, "topology.buffer": buffer}


@dataclass(frozen=True)
class Case:
    statistics: Sequence[Statistic]
    # A mean that a few timeouts decide needs more.
    seeds: int
    variations: Sequence[Settings]
    settings: Sequence[Settings] = ({},)


RATE, LOSS = "topology.rate", "topology.loss"
ALL = {
    "first-window": Case(
        [of_times("mean", statistics.mean, 0.25)],
        12,
        [{RATE: "20Mbit/s"}, {RATE: "100Mbit/s"}, {"workload.burst.size": "12kB"}, {"workload.burst.size": "64kB"}],
    ),
    "lossy-rpc": Case(
        [of_times("99th percentile", lambda times: statistics.quantiles(times, n=100)[-1], 0.1)],
        3,
        [{RATE: "200Mbit/s"}, {LOSS: 0.01}, {"workload.rpc.size": "4kB", "workload.rpc.load": 0.04}],
    ),
    "lossy-tails": Case(
        [of_times("mean", statistics.mean, 0.25)],
        4,
        [{RATE: "200Mbit/s"}, {LOSS: 0.01}, {LOSS: 0.05}, {"workload.rpc.size": "100kB", "workload.rpc.load": 0.15}],
    ),
    "long-path": Case(
        means_by_size([500_000], [0.05, 0.05]),
        3,
        [{RATE: "100Mbit/s"}, {RATE: "500Mbit/s"}, {"topology.delay": "4ms"}, pair("300kB", "5MB")],
    ),
    "host-queue": Case(
        [of_times("median", statistics.median, 0.25)],
        3,
        [{RATE: "25Mbit/s"}, {RATE: "100Mbit/s"}, {"workload.hadoop.load": 0.4}],
    ),
    "mixed-fifo": Case(
        means_by_size([10_000, 100_000, 1_000_000], [0.2, 0.1, 0.05, 0.05]),
        12,
        [{RATE: "50Mbit/s", "topology.uplink_rate": "100Mbit/s"}, {"workload.web.size.mean": "100kB"}],
    ),
    "bbr": Case(
        [
            Statistic("first flow's share, %", first_share, 10, in_points=True),
            Statistic("mean queue, kB", mean_queue, 0.3),
        ],
        3,
        [],
        [against("bbr", "250kB"), against("cubic", "60kB"), against("cubic", "1500kB")],
    ),
}


def run(name: str, settings: Settings, folder: Path) -> Path | None:
    """The results of one run, or None if it never kept up. A testbed run kept in `folder` is not repeated."""
    if name == "host-queue":
        settings = {**settings, "workload.hadoop.path": data("hpcc/FbHdp_distribution.txt")}
    out = folder / f"{name}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:12]}"
    is_real, stored = settings["mode"] == "testbed", out / "summary.json"
    if is_real and stored.exists():
        kept = json.loads(stored.read_text(encoding="utf-8"))
        if kept["complete"] and kept["fidelity"]["ok"]:
            return out
    for _ in range(TRIES):
        summary = rackem("run", CASES / "linux" / f"{name}.toml", "--out", out, *overrides(settings)).json
        if not is_real or summary["fidelity"]["ok"]:
            return out
    return None


def compare(name: str, settings: Settings, network: str, folder: Path) -> Iterator[list[str]]:
    case, real = ALL[name], {"mode": "testbed", "testbed.network": network}
    by_seed = {seed: run(name, {**settings, **real, "seed": seed}, folder) for seed in range(1, case.seeds + 1)}
    kept_up = {seed: out for seed, out in by_seed.items() if out}
    if len(kept_up) < 3:
        sys.exit(f"{name}: fewer than three testbed runs kept up; stop other programs, and try again")
    simulated = [out for seed in kept_up if (out := run(name, {**settings, "mode": "packet", "seed": seed}, folder))]
    variation = ", ".join(f"{key.split('.')[-1]} {value}" for key, value in settings.items())
    for statistic in case.statistics:
        theirs, ours = statistic.measure(list(kept_up.values())), statistic.measure(simulated)
        singles = ([statistic.measure([out]) for out in runs] for runs in (kept_up.values(), simulated))
        error = ours - theirs if statistic.in_points else ours / theirs - 1
        shown = f"{error:+.1f} points" if statistic.in_points else f"{error:+.0%}"
        figures = [*(spread(single, ".4g" if max(single) >= 999.5 else ".3g") for single in singles), shown]
        yield [name, variation, statistic.name, *figures, "yes" if abs(error) <= statistic.tolerance else "no"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=list(ALL), default=list(ALL), help="default: all")
    parser.add_argument("--variations", action="store_true", help="also other rates, losses and sizes")
    parser.add_argument("--network", choices=["kernel", "emulated"], default="kernel", help="the testbed's")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs here, and use the testbed's again")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        table = [
            row
            for name in arguments.cases
            for settings in [*ALL[name].settings, *(ALL[name].variations if arguments.variations else [])]
            for row in compare(name, settings, arguments.network, folder)
        ]
    print_table(["Case", "With", "Statistic", "Testbed", "Packet mode", "Error of all runs", "Within tolerance"], table)
    sys.exit(0 if all(row[-1] == "yes" for row in table) else 1)


if __name__ == "__main__":
    main()
