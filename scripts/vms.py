#!/usr/bin/env python3
"""VrooM's experiments, and the speed of its inference and its annealing."""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from typing import Any

from common import CASES, ROOT, overrides, print_table, rackem, rows

MOVING = CASES / "policies" / "moving-congestion.toml"
FIRST_PLACEMENT = ROOT / "scenarios" / "vms-first-placement.toml"
FREED_RACKS = ROOT / "scenarios" / "vms-freed-racks.toml"
RACE = ROOT / "scenarios" / "vms-race.toml"
THROTTLED_RACK = ROOT / "scenarios" / "vms-throttled-rack.toml"

Settings = Mapping[str, object]


@contextmanager
def results(scenario: Path, settings: Settings) -> Iterator[tuple[Any, Path]]:
    """The summary of one run, and the folder of its files."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        yield rackem("run", scenario, *overrides(settings), "--out", out).json, out


def summaries(scenario: Path, settings: Settings, seeds: int) -> list[Any]:
    return [rackem("run", scenario, *overrides({**settings, "seed": seed + 1})).json for seed in range(seeds)]


def bill(summary: Any) -> Any:
    return summary["workloads"]["app"]["vms"]


def controllers(scenario: Path, variants: Mapping[str, Settings], seeds: int) -> None:
    def row(name: str) -> list[object]:
        runs = summaries(scenario, variants[name], seeds)
        bills = [bill(run) for run in runs]
        times = [run["jobs"]["max_s"] for run in runs]
        probe_share = sum(each["probe_vm_s"] for each in bills) / sum(each["worker_vm_s"] for each in bills)
        return [
            name,
            f"{mean(times):.0f}",
            f"{max(times):.0f}",
            f"{mean(each['moves'] for each in bills):.2f}",
            f"{mean(each['total_vm_s'] for each in bills):.0f}",
            f"{probe_share:.1%}",
            f"{mean(each['probe_bytes'] for each in bills) / 1e9:.0f}",
        ]

    header = ["Controller", "Mean time (s)", "Longest (s)", "Moves", "VM-seconds", "Probes / workers", "Probes (GB)"]
    print_table(header, map(row, variants))


def moving(seeds: int | None) -> None:
    """Inferred capacities against the truth, the topology alone, and never moving."""
    variants: dict[str, Settings] = {
        "`oracle`": {"policy.capacity": "oracle"},
        "`inferred`": {},
        "`inferred`, `follow_up = false`": {"policy.probe.follow_up": False},
        "`nominal`": {"policy.capacity": "nominal"},
        "`random`, never moving": {"policy.placer": "random", "policy.rebalance": False},
    }
    controllers(MOVING, variants, seeds or 20)


def steady(seeds: int | None) -> None:
    """The second case, in which the racks never come free."""
    even: Settings = {"event.1.at": "100h", "workload.app.size": "2GB"}
    variants: dict[str, Settings] = {
        "Never moving": {**even, "policy.rebalance": False},
        "Rebalancing": even,
        "Rebalancing, `settle = false`": {**even, "policy.migration.settle": False},
        "Rebalancing, `top_rate = 10Mbit/s`, racks freed": {
            "workload.app.top_rate": "10Mbit/s",
            "workload.app.size": "400MB",
        },
    }
    controllers(FREED_RACKS, variants, seeds or 20)


def freed(seeds: int | None) -> None:
    """The second case: how soon the freed racks are found, and how the VMs get there."""
    freed_at, racks = 120.0, {f"rack{index}" for index in range(18, 24)}
    found, arrived, together = [], [], []
    for seed in range(seeds or 100):
        with results(FREED_RACKS, {"seed": seed + 1}) as (_, out):
            probes = [probe for probe in rows(out / "vm_probes.csv") if float(probe["start_s"]) >= freed_at]
            hits = [probe for probe in probes if probe["rate_bps"] and racks & {probe["src_rack"], probe["dst_rack"]}]
            found.append(min((float(probe["end_s"]) - freed_at for probe in hits), default=float("inf")))
            # Each VM's first stay there.
            stays = sorted(rows(out / "vm_locations.csv"), key=lambda stay: -float(stay["start_s"]))
            starts = {stay["vm"]: float(stay["start_s"]) - freed_at for stay in stays if stay["rack"] in racks}
            arrived.append(max(starts.values()) if len(starts) == 10 else float("inf"))
            together.append(list(starts.values()).count(arrived[-1]) == 10)
    shares = [mean(time <= limit for time in found) for limit in (20, 40)] + [mean(together)]
    header = [
        "Probed within 20 s",
        "Within 40 s",
        "All ten in one move",
        "Until all are there: median (s)",
        "Longest (s)",
    ]
    print_table(header, [[*(f"{share:.0%}" for share in shares), f"{median(arrived):.0f}", f"{max(arrived):.0f}"]])


def overlaps(out: Path) -> int:
    """How often a worker or a probe's VM came to a host that held one already."""
    stays = [(stay["host"], stay) for stay in rows(out / "vm_locations.csv")]
    stays += [
        (probe[end], probe) for probe in rows(out / "vm_probes.csv") for end in ("src", "dst") if not probe[f"{end}_vm"]
    ]
    spans = sorted((host, float(stay["start_s"]), float(stay["end_s"])) for host, stay in stays)
    return sum(a[0] == b[0] and a[2] > b[1] for a, b in zip(spans, spans[1:], strict=False))


def race(seeds: int | None) -> None:
    """The third case, with one slot a host, so that a slot held twice would show. Probes keep their rate."""
    totals: Counter[str] = Counter()
    for seed in range(seeds or 20):
        with results(RACE, {"seed": seed + 1, "hosts.machines.slots": 1, "policy.probe.rate": 4125}) as (summary, out):
            bills = [workload["vms"] for workload in summary["workloads"].values()]
            totals["Tenants"] += len(bills)
            totals["Finished"] += summary["jobs"]["finished"]
            totals["Moves"] += sum(each["moves"] for each in bills)
            totals["Failed moves"] += sum(each["failed_moves"] for each in bills)
            totals["Slots held twice"] += overlaps(out)
    print_table(list(totals), [list(totals.values())])


def modes(_: int | None) -> None:
    """The small example in each mode."""

    def row(mode: str) -> list[object]:
        staying = rackem("run", THROTTLED_RACK, *overrides({"mode": mode, "policy.rebalance": False})).json
        with results(THROTTLED_RACK, {"mode": mode}) as (summary, out):
            whole = all(flow["bytes"] == flow["delivered_bytes"] for flow in rows(out / "flows.csv"))
            bottleneck = rows(out / "vm_moves.csv")[0]["bottleneck"]
        times = [f"{run['jobs']['max_s']:.1f}" for run in (staying, summary)]
        return [mode, *times, f"`{bottleneck}`", "yes" if whole else "no", f"{summary['wall_s']:.1f}"]

    header = ["Mode", "Staying (s)", "Moving (s)", "Link blamed", "Every byte once", "Wall time, moving (s)"]
    print_table(header, map(row, ["flow", "packet", "testbed"]))


def speed(_: int | None) -> None:
    """CPU time on the 24-rack datacenter, the least of three runs."""

    def least(scenario: Path, settings: Settings) -> tuple[float, int]:
        runs = [rackem("run", scenario, *overrides(settings)) for _ in range(3)]
        return min(run.cpu_s for run in runs), bill(runs[0].json)["inference_steps"]

    # One round takes in all 20 s of probes, and so has every link. Two lengths of chain differ only in their steps.
    one_round = {"duration": "20.001s", "policy.infer.round": "20s", "policy.anneal.steps": 1}
    short, long = (least(FIRST_PLACEMENT, {**one_round, "policy.infer.sweeps": sweeps}) for sweeps in (100, 100_000))
    body = [["40,000 steps of inference", f"{(long[0] - short[0]) / (long[1] - short[1]) * 40_000 * 1e3:.1f}"]]
    for cost in ("vm-time", "shared"):
        whole, _steps = least(FIRST_PLACEMENT, {"duration": "20.001s", "policy.anneal.cost": cost})
        body.append([f"A whole run up to the placing of 100 VMs, by `{cost}`", f"{whole * 1e3:.0f}"])
    print_table(["Work", "CPU time (ms)"], body)


def main() -> None:
    experiments: list[Callable[[int | None], None]] = [moving, steady, freed, race, modes, speed]
    by_name = {experiment.__name__: experiment for experiment in experiments}
    listing = "\n".join(f"  {name:8}{experiment.__doc__}" for name, experiment in by_name.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=by_name)
    parser.add_argument("--seeds", type=int, help="how many seeds to run (default: 100 for freed, else 20)")
    arguments = parser.parse_args()
    if arguments.seeds is not None and arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    by_name[arguments.experiment](arguments.seeds)


if __name__ == "__main__":
    main()
