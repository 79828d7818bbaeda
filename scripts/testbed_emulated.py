#!/usr/bin/env python3
"""The testbed's emulated network: how far it agrees with packet mode, and how much it carries."""

from __future__ import annotations

import argparse
import bisect
import statistics
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from common import CASES, data, overrides, print_table, rackem, rows

EMULATED = {"testbed.network": "emulated"}
CLASS_ENDS = [10_000, 100_000, 1_000_000]
CLASS_NAMES = ["under 10 kB", "10 to 100 kB", "100 kB to 1 MB", "1 MB and more"]


@dataclass(frozen=True)
class Run:
    """Each flow's size and completion time, and the run's verdict on itself."""

    flows: list[tuple[int, float]]
    verdict: str
    dilation: float
    wall_s: float
    cpu_s: float

    def times(self, size_class: int) -> list[float]:
        return [time for size, time in self.flows if bisect.bisect(CLASS_ENDS, size) == size_class]


def run(scenario: Path, mode: str, settings: Mapping[str, object]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        measured = rackem("run", scenario, "--mode", mode, "--out", folder, *overrides({**EMULATED, **settings}))
        flows = [(int(row["bytes"]), float(row["fct_s"])) for row in rows(Path(folder) / "flows.csv")]
    summary = measured.json
    verdict = "; ".join(summary.get("fidelity", {}).get("reasons", [])) or "ok"
    return Run(flows, verdict, summary.get("dilation", 1), measured.wall_s, measured.cpu_s)


def written(folder: str, text: str) -> Path:
    path = Path(folder) / "scenario.toml"
    path.write_text(text)
    return path


def lone(arguments: argparse.Namespace) -> None:
    """One flow at a time between two racks; the median of several of each size."""
    sizes = [2_000, 10_000, 20_000, 100_000, 300_000, 1_000_000]
    flows = ", ".join(
        f"{{ src = 'h0', dst = 'h1', bytes = '{size}B', start = '{120 * place}ms' }}"
        for place, size in enumerate(sizes * arguments.repeat)
    )
    text = f"""topology = {{ kind = 'leaf-spine', racks = 2, hosts_per_rack = 1, cores = 1, rate = '100Mbit/s' }}
        workload.lone = {{ kind = 'flows', list = [{flows}] }}"""

    def body(path: Path) -> Iterator[list[str]]:
        for rate, dilation in (("100Mbit/s", 1), ("1Gbit/s", 1), ("1Gbit/s", 4)):
            settings = {"topology.rate": rate, "testbed.dilation": dilation}
            runs = [run(path, mode, settings) for mode in ("packet", "testbed")]
            for size in sizes:
                packet, real = (statistics.median(time for own, time in one.flows if own == size) for one in runs)
                times = [f"{packet * 1e3:.3f}", f"{real * 1e3:.3f}"]
                gap = f"{(real - packet) * 1e6:+.0f} µs, {real / packet - 1:+.1%}"
                yield [rate, str(dilation), f"{size // 1000:,} kB", *times, gap, runs[1].verdict]

    with tempfile.TemporaryDirectory() as folder:
        header = ["Rate", "Dilation", "Size", "Packet mode, ms", "Testbed, ms", "Gap", "Fidelity"]
        print_table(header, body(written(folder, text)))


def by_class(scenario: Path, settings: Mapping[str, object], repeat: int) -> None:
    """The statistics of each class of sizes. The testbed's is the median over its runs."""
    packet = run(scenario, "packet", settings)
    real = [run(scenario, "testbed", settings) for _ in range(repeat)]

    def body() -> Iterator[list[object]]:
        for size_class, name in enumerate(CLASS_NAMES):
            for label, statistic in (("median", statistics.median), ("mean", statistics.fmean)):
                found = [statistic(one.times(size_class)) * 1e3 for one in real]
                middle = statistics.median(found)
                expected = statistic(packet.times(size_class)) * 1e3
                figures = [f"{expected:.4g}", f"{middle:.4g}", f"{min(found):.4g} to {max(found):.4g}"]
                yield [name, len(packet.times(size_class)), label, *figures, f"{middle / expected - 1:+.1%}"]

    print_table(["Size", "Flows", "Statistic", "Packet mode, ms", "Testbed, ms", "Its runs", "Gap"], body())
    for one in real:
        print(f"Dilation {one.dilation:g}, {one.wall_s:.0f} s, fidelity: {one.verdict}")


def mixed(arguments: argparse.Namespace) -> None:
    by_class(CASES / "linux" / "mixed-fifo.toml", dict(arguments.set), arguments.repeat)


def web_search(arguments: argparse.Namespace) -> None:
    scenario = CASES / "prediction" / "web-search.toml"
    settings = {
        "workload.web.path": data("hpcc/WebSearch_distribution.txt"),
        "workload.web.count": 1000,
        "transport.congestion": "cubic",
        "testbed.dilation": "auto",
    } | dict(arguments.set)
    by_class(scenario, settings, arguments.repeat)


def capacity(arguments: argparse.Namespace) -> None:
    """Four flows of three seconds, each over four links, at ever higher rates."""
    flows = ", ".join(f"{{ src = 'h{pair}', dst = 'h{pair + 4}', bytes = 'SIZE' }}" for pair in range(4))
    text = f"""topology = {{ kind = 'leaf-spine', racks = 2, hosts_per_rack = 4, cores = 1, uplink_rate = '10Gbit/s' }}
        workload.long = {{ kind = 'flows', list = [{flows}] }}"""

    def body(folder: str) -> Iterator[list[str]]:
        for total in (1e9, 2e9, 3e9, 4e9, 6e9):
            path = written(folder, text.replace("SIZE", f"{total / 4 / 8 * 3 * 1448 / 1514:.0f}B"))
            runs = [run(path, "testbed", {"topology.rate": f"{total / 4:.0f}bit/s"}) for _ in range(arguments.repeat)]
            carried = [total * 3 / statistics.fmean(time for _, time in one.flows) / 1e9 for one in runs]
            cpus = statistics.median(one.cpu_s / one.wall_s for one in runs)
            good = f"{sum(one.verdict == 'ok' for one in runs)} of {len(runs)}"
            yield [f"{total / 1e9:g}", f"{min(carried):.3f} to {max(carried):.3f}", f"{cpus:.2f}", good]

    with tempfile.TemporaryDirectory() as folder:
        print_table(["Links in all, Gbit/s", "Carried, Gbit/s", "CPUs busy", "Fidelity ok"], body(folder))


def main() -> None:
    parts = {"lone": lone, "mixed": mixed, "web-search": web_search, "capacity": capacity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--set", type=lambda text: text.split("=", 1), action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
