#!/usr/bin/env python3
"""The errors of flow mode's TCP fluid against packet mode on short flows, in percent."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from common import CASES, data, overrides, print_table, rackem, spread

Case = tuple[str, Path, Mapping[str, object]]
WEB_SEARCH = CASES / "prediction" / "web-search.toml"
MIXED_FIFO = CASES / "linux" / "mixed-fifo.toml"
TCP = {"transport.fluid": "tcp"}
STATISTICS = ["p50_error", "p90_error", "p99_error"]
# A class with fewer flows has no percentiles to speak of.
FEWEST_FLOWS = 30


def benchmark_cases() -> Iterator[Case]:
    for congestion in ("dctcp", "cubic"):
        for name, sizes in [("Web search", "WebSearch"), ("Hadoop", "FbHdp")]:
            settings = {"transport.congestion": congestion, "workload.web.path": data(f"hpcc/{sizes}_distribution.txt")}
            yield f"{name}, `{congestion}`", WEB_SEARCH, settings


def generated(
    topology: str, mean: str, sigma: float, load: float, count: int, **transport: object
) -> dict[str, object]:
    size = f'{{ kind = "lognormal", mean = "{mean}", sigma = {sigma} }}'
    workload = f'{{ kind = "poisson", load = {load}, count = {count}, size = {size} }}'
    settings = {f"transport.{key}": value for key, value in transport.items()}
    return {"topology": f"{{ {topology} }}", "workload.web": workload, **settings}


def grain_cases() -> Iterator[Case]:
    """Those on which the model's constants were chosen."""
    racks = 'kind = "leaf-spine", racks = 3, hosts_per_rack = 6, cores = 2'
    fast = f'{racks}, rate = "25Gbit/s", uplink_rate = "50Gbit/s", delay = "2us", buffer = "800kB"'
    marking, slow = f'{fast}, ecn_threshold = "150kB"', 'kind = "switch", hosts = 12, rate = "1Gbit/s", delay = "20us"'
    yield (
        "25 Gbit/s, `dctcp`",
        MIXED_FIFO,
        generated(marking, "500kB", 2, 0.5, 30000, congestion="dctcp", min_rto="10ms"),
    )
    light = generated(marking, "2MB", 1.8, 0.25, 15000, congestion="dctcp", min_rto="10ms")
    yield "25 Gbit/s, `dctcp`, light load", MIXED_FIFO, light
    yield "25 Gbit/s, `cubic`", MIXED_FIFO, generated(fast, "500kB", 2, 0.5, 30000, min_rto="10ms")
    yield "1 Gbit/s, `cubic`", MIXED_FIFO, generated(slow, "300kB", 1.8, 0.5, 30000)
    yield "250 Mbit/s, `cubic`", MIXED_FIFO, generated(f'{racks}, rate = "250Mbit/s"', "150kB", 1.7, 0.25, 15000)
    yield (
        "250 Mbit/s, `fair` queues",
        MIXED_FIFO,
        generated(f'{racks}, rate = "250Mbit/s", queue = "fair"', "150kB", 1.7, 0.25, 8000),
    )
    small = generated(marking, "40kB", 1.8, 0.6, 100000, congestion="dctcp")
    yield "25 Gbit/s, `dctcp`, small flows", MIXED_FIFO, small


def unseen_cases() -> Iterator[Case]:
    tree, gigabit = 'kind = "fat-tree", k = 4', 'kind = "switch", hosts = 16, rate = "1Gbit/s"'
    forty = f'{tree}, rate = "40Gbit/s", delay = "3us", buffer = "1MB"'
    yield "A fat-tree under `reno`", MIXED_FIFO, generated(forty, "200kB", 1.7, 0.4, 10000, congestion="reno")
    yield "Round trips of 20 ms", MIXED_FIFO, generated(f'{gigabit}, delay = "5ms"', "400kB", 1.6, 0.3, 6000)
    yield "`fair` queues", MIXED_FIFO, generated(f'{gigabit}, queue = "fair"', "200kB", 1.8, 0.5, 6000)
    yield "`bbr`", MIXED_FIFO, generated(f'{gigabit}, delay = "100us"', "200kB", 1.7, 0.4, 6000, congestion="bbr")
    yield "`varys`", MIXED_FIFO, generated(gigabit, "200kB", 1.6, 0.4, 4000) | {"policy.scheduler": "varys"}


def worst(mode: Any, key: str) -> float:
    """The size of a statistic's error, in the class of flows in which that is largest."""
    return float(max(abs(each[key]) for each in mode["by_size"] if each["count"] >= FEWEST_FLOWS))


def errors(cases: Iterator[Case], seeds: int) -> Iterator[list[str]]:
    for name, scenario, own in cases:
        modes, itself = [], []
        for seed in range(seeds):
            given = [scenario, *overrides({**own, **TCP, "seed": seed + 1})]
            with tempfile.TemporaryDirectory() as folder:
                rackem("run", *given, "--mode", "packet", "--out", folder)
                # Packet mode sends the same flows again, with segments that leave their hosts a little differently.
                against = ["--measured", f"{folder}/flows.csv", "--modes"]
                modes.append(rackem("validate", *given, *against, "flow").json["modes"]["flow"])
                again = rackem("validate", *given, *against, "packet", "--set", "transport.jitter=1.5us")
                itself.append(again.json["modes"]["packet"])
        is_outside = any("outside" in note for mode in modes for note in mode["approximations"])
        columns = [(modes, key) for key in STATISTICS] + [(itself, "p99_error")]
        cells = [spread([100 * worst(mode, key) for mode in runs], ".0f") for runs, key in columns]
        yield [name + (" (warned)" if is_outside else ""), *cells]


def main() -> None:
    groups = {"benchmarks": benchmark_cases, "unseen": unseen_cases, "grain": grain_cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=groups)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    cases = (case for group in arguments.groups for case in groups[group]())
    header = ["Traffic", "Median", "90th percentile", "99th percentile", "Packet mode's own 99th"]
    print_table(header, errors(cases, arguments.seeds))


if __name__ == "__main__":
    main()
