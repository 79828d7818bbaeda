#!/usr/bin/env python3
"""CPU time and memory of flow mode: the Facebook trace, and ten of it end to end."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from common import CASES, data, overrides, print_table, rackem

SWITCH = CASES / "coflows" / "switch.toml"
# Long enough for one copy of the trace to drain before the next begins.
PERIOD_MS = 7_200_000


def repeated(trace: Path, copies: int) -> str:
    """A trace that is `copies` of another, one after the other."""
    head, *lines = trace.read_text(encoding="utf-8").strip().splitlines()
    coflows = [line.split(maxsplit=2) for line in lines]
    body = [
        f"{copy * len(coflows) + number} {copy * PERIOD_MS + int(arrival)} {rest}"
        for copy in range(copies)
        for number, (_, arrival, rest) in enumerate(coflows, 1)
    ]
    return "\n".join([f"{head.split()[0]} {len(body)}", *body, ""])


def row(name: str, scenario: Path, settings: Mapping[str, object], repeats: int) -> list[str]:
    runs = [rackem("run", scenario, *overrides(settings)) for _ in range(repeats)]
    flows, mean = runs[0].json["flows"]["finished"], runs[0].json["coflows"]["mean_s"]
    times = [f"{pick([run.cpu_s for run in runs]):.2f}" for pick in (min, statistics.median)]
    return [name, f"{flows:,}", f"{mean:.4g}", str(repeats), *times, f"{max(run.peak_mb for run in runs):.0f}"]


def results(folder: Path, repeats: int, tenfold: list[str]) -> Iterator[list[str]]:
    trace, longer = data("coflow-benchmark/FB2010-1Hr-150-0.txt"), folder / "longer.txt"
    longer.write_text(repeated(trace, 10), encoding="utf-8")
    for scheduler in ("varys", "fair"):
        policy = {"policy.scheduler": scheduler}
        yield row(f"The trace, `{scheduler}`", SWITCH, {"workload.trace.path": trace, **policy}, repeats)
        if scheduler in tenfold:
            yield row(f"Ten times the trace, `{scheduler}`", SWITCH, {"workload.trace.path": longer, **policy}, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15, help="how often the trace is run")
    parser.add_argument("--tenfold", nargs="*", default=["varys", "fair"], help="schedulers to run on ten traces")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        header = ["Run", "Flows", "Mean coflow time, s", "Runs", "Least CPU, s", "Median", "Peak memory, MB"]
        print_table(header, results(Path(folder), arguments.repeats, arguments.tenfold))


if __name__ == "__main__":
    main()
