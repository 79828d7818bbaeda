#!/usr/bin/env python3
"""The CPU time and the memory of large runs, on one thread. Run it on an idle machine."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from common import CASES, Measured, data, overrides, print_table, rackem, spread

SHORT_FLOWS = CASES / "prediction" / "short-flows.toml"
WAYS = {
    "ideal fluid": ["--mode", "flow"],
    "TCP fluid": ["--mode", "flow", "--set", "transport.fluid=tcp"],
    "packet mode": ["--mode", "packet", "--threads", "1"],
}


def commands() -> dict[str, list[object]]:
    trace = {"workload.trace.path": data("coflow-benchmark/FB2010-1Hr-150-0.txt")}
    facebook = ["run", CASES / "coflows" / "switch.toml", *overrides(trace)]
    sizes = {"workload.web.path": data("hpcc/WebSearch_distribution.txt")}
    web_search = ["run", CASES / "prediction" / "web-search.toml", *overrides(sizes)]
    cluster = ["place", "generated", *overrides({"generate.machines": 4000, "generate.containers": 100_000})]
    return {
        **{f"Facebook's trace, `{name}`": [*facebook, f"--set=policy.scheduler={name}"] for name in ("varys", "fair")},
        **{f"Web-search traffic, {name}": [*web_search, *way] for name, way in WAYS.items()},
        **{f"A million short flows, {name}": ["run", SHORT_FLOWS, *way] for name, way in WAYS.items()},
        "A ring all-reduce on 1,024 hosts": ["run", CASES / "training" / "ring.toml"],
        "A transformer's iteration on 1,024 ranks": ["run", CASES / "training" / "transformer.toml"],
        "100,000 tasks on 1,000 hosts": ["run", CASES / "speed" / "tasks.toml"],
        **{f"Placing 100,000 containers, `{name}`": [*cluster, "--placer", name] for name in ("blender", "affinity")},
    }


def row(name: str, runs: Sequence[Measured]) -> list[str]:
    flows = f"{runs[0].json['flows']['finished']:,}" if "flows" in runs[0].json else ""
    return [name, flows, spread([run.cpu_s for run in runs], ".3g"), f"{max(run.peak_mb for run in runs):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", default="", metavar="WORDS", help="just the rows whose names have these words")
    arguments = parser.parse_args()
    chosen = {name: command for name, command in commands().items() if arguments.only in name}
    # Whole rounds, so that a slow spell of the machine falls on every row.
    rounds = [{name: rackem(*command) for name, command in chosen.items()} for _ in range(arguments.repeat)]
    body = (row(name, [runs[name] for runs in rounds]) for name in chosen)
    print_table(["Run", "Flows", "CPU seconds", "Peak memory, MB"], body)


if __name__ == "__main__":
    main()
