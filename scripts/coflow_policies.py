#!/usr/bin/env python3
"""Mean coflow times of the placers in several settings, and of the schedulers in all three modes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path

from common import CASES, ROOT, data, overrides, print_table, rackem

SWITCH = CASES / "coflows" / "switch.toml"
RACKS = CASES / "coflows" / "racks.toml"
GENERATED = ROOT / "scenarios" / "coflows.toml"
PLACERS = ["given", "neat", "2d", "least-delay"]
VARYS = {"policy.scheduler": "varys"}
AALO = {"policy.scheduler": "aalo", "policy.aalo.demote": "at-reschedule"}
INTERVAL = {"policy.interval": "1s"}
SETTINGS: dict[str, tuple[Path, Mapping[str, object]]] = {
    "varys": (SWITCH, VARYS),
    "varys-interval": (SWITCH, VARYS | INTERVAL),
    "aalo": (SWITCH, AALO),
    "aalo-interval": (SWITCH, AALO | INTERVAL),
    "racks": (RACKS, VARYS),
    "generated": (GENERATED, VARYS),
}


def means(scenario: Path, settings: Mapping[str, object], key: str, values: list[str], *more: object) -> list[float]:
    vary = ["--vary", f"{key}={','.join(values)}", "--metric", "coflows.mean_s"]
    rows = rackem("compare", scenario, *overrides(settings), *vary, *more).json["rows"]
    return [row["metrics"][0]["mean"] for row in rows]


def placer_rows(names: list[str], placers: list[str]) -> Iterator[list[str]]:
    for name in names:
        scenario, settings = SETTINGS[name]
        if scenario != GENERATED:
            settings = {"workload.trace.path": data("coflow-benchmark/FB2010-1Hr-150-0.txt"), **settings}
        seeds = 10 if scenario == GENERATED else 1
        yield [name, *(f"{mean:.4g}" for mean in means(scenario, settings, "policy.placer", placers, "--seeds", seeds))]


def mode_rows() -> Iterator[list[str]]:
    for scheduler in ("fair", "varys", "aalo", "sincronia"):
        settings = {"policy.scheduler": scheduler}
        flow, *others = means(CASES / "coflows" / "contended.toml", settings, "mode", ["flow", "packet", "testbed"])
        yield [scheduler, f"{flow:.3f}", *(f"{mean:.3f} ({mean / flow - 1:+.1%})" for mean in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["placers", "modes"])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--placers", nargs="+", default=PLACERS)
    arguments = parser.parse_args()
    if arguments.table == "placers":
        print_table(["Setting", *arguments.placers], placer_rows(arguments.settings, arguments.placers))
    else:
        print_table(["Scheduler", "Flow, s", "Packet, s", "Testbed, s"], mode_rows())


if __name__ == "__main__":
    main()
