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


def sweep(cluster: object, settings: dict[str, object], seeds: int) -> list[Any]:
    """The scores of each seed, none of which may break a constraint."""
    runs = rackem("compare", cluster, *overrides(settings), "--seeds", seeds).json["rows"][0]["runs"]
    if broken := [violation for run in runs for violation in run["scores"]["violations"]]:
        raise SystemExit(f"a constraint was broken: {broken[0]}")
    return [run["scores"] for run in runs]


def mean(runs: list[Any], value: Callable[[Any], float]) -> float:
    return statistics.fmean(map(value, runs))


def variances(runs: list[Any]) -> list[str]:
    return [f"{statistics.fmean(run[resource]['variance'] for run in runs):.4f}" for resource in ["cpu", "memory"]]


def m3(options: argparse.Namespace) -> None:
    """The share of M3's traffic that stays on a machine, and the variances of load under `local-first`."""
    cluster = data("bytedance/M3.json")

    def row(name: str, by_traffic: list[list[Any]]) -> list[str]:
        def cell(runs: list[Any]) -> str:
            shares = sorted(run["on_machine"] for run in runs)
            span = f" ({shares[0]:.1%} to {shares[-1]:.1%})" if shares[0] < shares[-1] else ""
            return f"{statistics.fmean(shares):.1%}{span}"

        return [name, *map(cell, by_traffic), *variances(by_traffic[-1])]

    def body() -> Iterator[list[str]]:
        yield row("production", [[place(cluster, "given", {}, "--traffic", how).json["scores"]] for how in TRAFFIC])
        for name in ["published-placement-a.json", "published-placement-b.json"]:
            scored = (
                rackem("place", cluster, "--score", data(f"bytedance/{name}"), "--traffic", how) for how in TRAFFIC
            )
            yield row(name, [[result.json["scores"]] for result in scored])
        for name, (placer, own) in {"random": ("random", {}), **VARIANTS}.items():
            settings = {"policy.placer": placer, **own}
            yield row(name, [sweep(cluster, settings | {"balancing": how}, options.seeds) for how in TRAFFIC])

    print_table(["Placement", *TRAFFIC, "CPU variance", "Memory variance"], body())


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

    def body() -> Iterator[list[object]]:
        for skew in options.skews:
            shared = {"generate.skew": skew, "generate.applications": options.applications}
            runs = {
                name: sweep("generated", {**shared, "policy.placer": placer, **own}, options.seeds)
                for name, (placer, own) in VARIANTS.items()
                if placer != "affinity"
            }
            ours = [run["cost"] for run in runs["blender"]]
            for name, scores in runs.items():
                cost = mean(scores, lambda run: run["cost"])
                wins = sum(own < run["cost"] for own, run in zip(ours, scores, strict=True))
                against = (
                    ["", ""] if name.startswith("blender") else [f"{statistics.fmean(ours) / cost - 1:+.0%}", wins]
                )
                used = f"{mean(scores, lambda run: run['machines_used']):.0f}"
                yield [skew, name, f"{cost:,.0f}", *against, *variances(scores), used]

    header = ["Skew", "Placer", "Cost", "Blender against it", "Seeds Blender wins", "CPU variance", "Memory variance"]
    print_table([*header, "Machines used"], body())


def balance(options: argparse.Namespace) -> None:
    """What affinity's weight for an even load costs, in the Blender paper's setting."""

    def row(weight: int) -> list[object]:
        settings = {"policy.affinity.effort": options.effort, "policy.affinity.balance": weight}
        runs = sweep("generated", settings, options.seeds)
        return [weight, f"{mean(runs, lambda run: run['cost']):,.0f}", *variances(runs)]

    print_table(["balance", "Cost", "CPU variance", "Memory variance"], map(row, [0, 1, 10, 100]))


def drift(options: argparse.Namespace) -> None:
    """The example `services-drift`, with containers that stay and with containers that move."""
    metrics = ["jobs.mean_s", "jobs.p99_s", *(f"workloads.shop.services.{key}" for key in ["on_machine", "moves"])]

    def body() -> Iterator[list[object]]:
        for placer in ["blender", "affinity"]:
            settings = overrides({"policy.placer": placer, "policy.affinity.effort": options.effort})
            vary = ["--vary", "policy.rebalance=false,true", "--seeds", options.seeds, "--metric", ",".join(metrics)]
            fixed, moving = rackem("compare", "services-drift", *settings, *vary).json["rows"]
            pairs = zip(fixed["runs"], moving["runs"], strict=True)
            wins = sum(after["jobs"]["mean_s"] < before["jobs"]["mean_s"] for before, after in pairs)
            for name, row, won in [("fixed", fixed, ""), ("moving", moving, wins)]:
                call, tail, local, moves = (metric["mean"] for metric in row["metrics"])
                yield [
                    placer,
                    name,
                    f"{call * 1e3:.2f} ms",
                    f"{tail * 1e3:.1f} ms",
                    f"{local:.1%}",
                    f"{moves:.0f}",
                    won,
                ]

    print_table(["Placer", "Placement", "Mean call", "99% of calls", "On a machine", "Moves", "Seeds won"], body())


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
    tables = {table.__name__: table for table in [m3, trade, paper, balance, drift, cluster, speed, sockets]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--effort", type=float, default=1.0, help="of affinity, in `trade`, `balance` and `drift`")
    parser.add_argument("--seeds", type=int, default=10, help="in `m3`, `paper`, `balance` and `drift`")
    parser.add_argument("--applications", choices=["production", "small"], default="production", help="in `paper`")
    parser.add_argument("--skews", type=float, nargs="+", default=[0.5, 2.0, 4.0], help="in `paper`")
    parser.add_argument("--modes", nargs="+", default=["flow", "packet", "testbed"], help="in `sockets`")
    options = parser.parse_args()
    for name in options.tables:
        tables[name](options)


if __name__ == "__main__":
    main()
