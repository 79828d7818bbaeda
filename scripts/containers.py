#!/usr/bin/env python3
"""Prints the tables on container placement in docs/measurements.md."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from common import CASES, Measured, data, overrides, print_table, rackem

PLACERS = ["blender", "sbp", "ca-wfd", "affinity"]
TRAFFIC = ["even", "local-first"]
# The placers with their defaults, and two with the settings that give them their lowest cost.
VARIANTS: dict[str, tuple[str, dict[str, object]]] = {
    **{name: (name, {}) for name in PLACERS},
    "blender, same_rack": ("blender", {"policy.blender.same_rack": True}),
    "ca-wfd, all machines": ("ca-wfd", {"policy.ca-wfd.candidates": 250}),
}


def place(cluster: object, placer: str, settings: dict[str, object], *arguments: object) -> Measured:
    """Runs a placer, and exits if it breaks a constraint."""
    result = rackem("place", cluster, "--placer", placer, *overrides(settings), *arguments)
    if broken := result.json["scores"]["violations"]:
        raise SystemExit(f"{placer} broke a constraint: {broken[0]}")
    return result


def kept(result: Measured) -> str:
    return f"{result.json['scores']['on_machine']:.1%}"


def m3(_: argparse.Namespace) -> None:
    """The share of M3's traffic that stays on a machine."""
    cluster = data("bytedance/M3.json")

    def body() -> Iterator[list[str]]:
        yield ["production", *(kept(place(cluster, "given", {}, "--traffic", how)) for how in TRAFFIC)]
        for name in ["published-placement-a.json", "published-placement-b.json"]:
            file = data(f"bytedance/{name}")
            yield [name, *(kept(rackem("place", cluster, "--score", file, "--traffic", how)) for how in TRAFFIC)]
        for placer in ["random", *PLACERS]:
            results = [place(cluster, placer, {}, "--traffic", how) for how in TRAFFIC]
            yield [placer, *(f"{kept(result)} in {result.cpu_s:.1f} s" for result in results)]

    print_table(["Placement", *TRAFFIC], body())


def trade(options: argparse.Namespace) -> None:
    """What spreading replicas and a move budget leave of affinity's share on M3."""
    cluster = data("bytedance/M3.json")
    effort: dict[str, object] = {"policy.affinity.effort": options.effort}

    def row(label: int, settings: dict[str, object], *arguments: object) -> list[object]:
        results = (place(cluster, "affinity", effort | settings, "--traffic", how, *arguments) for how in TRAFFIC)
        return [label, *map(kept, results)]

    spread = (row(most, {"constraints.max_per_machine": most}) for most in [16, 8, 4])
    print_table(["max_per_machine", *TRAFFIC], spread)
    print_table(["--max-moves", *TRAFFIC], (row(most, {}, "--max-moves", most) for most in [10, 50, 200, 1000]))


def paper(options: argparse.Namespace) -> None:
    """The Blender paper's setting, as means over seeds."""

    def mean(runs: list[Any], value: Callable[[Any], float]) -> float:
        return statistics.fmean(map(value, runs))

    def body() -> Iterator[list[object]]:
        for skew in options.skews:
            shared = {"generate.skew": skew, "policy.affinity.effort": options.effort}
            seeds = range(1, options.seeds + 1)
            runs = {
                name: [place("generated", placer, shared | own, "--seed", seed).json["scores"] for seed in seeds]
                for name, (placer, own) in VARIANTS.items()
            }
            lowest = [min(runs, key=lambda name: runs[name][seed - 1]["cost"]) for seed in seeds]
            for name, scores in runs.items():
                yield [
                    skew,
                    name,
                    f"{mean(scores, lambda run: run['cost']):,.0f}",
                    lowest.count(name),
                    f"{mean(scores, lambda run: run['cpu']['variance']):.4f}",
                    f"{mean(scores, lambda run: run['memory']['variance']):.4f}",
                    f"{mean(scores, lambda run: run['machines_used']):.0f}",
                ]

    print_table(["Skew", "Placer", "Cost", "Seeds won", "CPU variance", "Memory variance", "Machines used"], body())


def cluster(_: argparse.Namespace) -> None:
    """Every placer on 300 services in 12 racks."""

    def row(placer: str) -> list[object]:
        scores = place(CASES / "cluster" / "cluster.toml", placer, {}).json["scores"]
        shares = [scores["on_machine"], scores["in_rack"]]
        shares += [scores[link]["utilization"] for link in ["busiest_host_link", "busiest_uplink"]]
        counts = [scores[key] for key in ["overloaded_links", "services_lost_with_a_rack", "machines_used"]]
        return [placer, f"{scores['cost']:,.0f}", *(f"{share:.1%}" for share in shares), *counts]

    header = ["Placer", "Cost", "On a machine", "In a rack", "Busiest host link", "Busiest uplink"]
    print_table([*header, "Overloaded links", "Lost with a rack", "Machines used"], map(row, ["random", *PLACERS]))


def speed(_: argparse.Namespace) -> None:
    """100,000 containers on 4,000 machines."""

    def row(placer: str) -> list[object]:
        result = place("generated", placer, {"generate.machines": 4000, "generate.containers": 100_000})
        times = [f"{seconds:.1f} s" for seconds in [result.wall_s, result.cpu_s]]
        return [placer, *times, f"{result.peak_mb:.0f} MB", f"{result.json['scores']['cost']:,.0f}"]

    print_table(["Placer", "Wall time", "CPU time", "Peak memory", "Cost"], map(row, PLACERS))


def sockets(options: argparse.Namespace) -> None:
    """The `services` example under a good placement and a random one."""

    def row(mode: str, placer: str) -> list[object]:
        summary = rackem("run", "services", "--mode", mode, *overrides({"policy.placer": placer})).json
        times = [summary["flows"]["mean_s"], summary["flows"]["p99_s"], summary["jobs"]["p99_s"]]
        return [mode, placer, *(f"{seconds * 1000:.1f} ms" for seconds in times)]

    body = (row(mode, placer) for mode in options.modes for placer in ["affinity", "random"])
    print_table(["Mode", "Placer", "Mean flow", "99% of flows", "99% of calls"], body)


def main() -> None:
    tables = {table.__name__: table for table in [m3, trade, paper, cluster, speed, sockets]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--effort", type=float, default=1.0, help="of affinity, in `trade` and `paper`")
    parser.add_argument("--seeds", type=int, default=10, help="in `paper`")
    parser.add_argument("--skews", type=float, nargs="+", default=[0.5, 2.0, 4.0], help="in `paper`")
    parser.add_argument("--modes", nargs="+", default=["flow", "packet", "testbed"], help="in `sockets`")
    options = parser.parse_args()
    for name in options.tables:
        tables[name](options)


if __name__ == "__main__":
    main()
