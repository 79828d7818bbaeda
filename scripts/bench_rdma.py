#!/usr/bin/env python3
"""RoCE and NDP on one thread, side by side with HPCC's ns-3 and with htsim: the CPU time, and the flows' times.

Both peers are built already. `--hpcc` is the `simulation` folder of HPCC's simulator. Its `mix` folder must hold the
topology and the flow file that are named here, and the configurations that its `run.py --bw 100` writes for them with
`--cc dcqcn` and `--cc hp`. Put QLEN_MON_START after the stop time there, or it also pays for watching its queues.

The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import CASES, binary, measure, overrides, print_table, rackem, ratios, rows, spread

RDMA = CASES / "rdma"
CONFIGURATIONS = {"dcqcn": "dcqcn", "hpcc": "hp95"}


@dataclass(frozen=True)
class Result:
    cpu_s: float
    times_us: Sequence[float]


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[[], Result]
    theirs: Callable[[], Result]
    # How many times the peer's speed is wanted.
    target: float | None


def run_rackem(scenario: Path, settings: dict[str, object]) -> Result:
    with tempfile.TemporaryDirectory() as out:
        run = rackem("run", scenario, *overrides(settings), "--threads", 1, "--out", out)
        return Result(run.cpu_s, [float(row["fct_s"]) * 1e6 for row in rows(Path(out) / "flows.csv")])


def run_ns3(folder: Path, name: str) -> Result:
    os.environ["LD_LIBRARY_PATH"] = str(folder / "build")
    os.chdir(folder)
    run = measure([folder / "build" / "scratch" / "third", f"mix/config_{name}.txt"])
    lines = (folder / "mix" / f"fct_{name}.txt").read_text(encoding="utf-8").splitlines()
    return Result(run.cpu_s, [float(line.split()[6]) / 1e3 for line in lines])


def run_htsim(program: Path, matrix: Path, queue: int, window: int) -> Result:
    flags = f"-nodes 128 -mtu 4000 -linkspeed 100000 -end 100000 -q {queue} -cwnd {window} -strat perm".split()
    # It writes a log where it runs.
    os.chdir(matrix.parent)
    run = measure([program, "-tm", matrix, *flags])
    return Result(run.cpu_s, [float(end) for end in re.findall(r"finished at ([\d.]+)", run.stdout)])


def roce_cases(folder: Path, topology: str, flows: str) -> Iterator[Case]:
    for congestion, configuration in CONFIGURATIONS.items():
        settings: dict[str, object] = {
            "topology.path": folder / "mix" / f"{topology}.txt",
            "topology.reference_rate": "100Gbit/s",
            "workload.web.path": folder / "mix" / f"{flows}.txt",
            "transport.congestion": congestion,
        }
        theirs = partial(run_ns3, folder, f"{topology}_{flows}_{configuration}")
        yield Case(f"{topology}, {congestion}", partial(run_rackem, RDMA / "websearch.toml", settings), theirs, 15)


def ndp_cases(program: Path, folder: Path) -> Iterator[Case]:
    permutation = re.findall(r"\d+->\d+", (RDMA / "perm128x2MB.cm").read_text(encoding="utf-8"))
    incast = [f"{sender}->0" for sender in range(64, 128)]
    for name, pairs, size, queue, window, target in [
        ("permutation of 10 MB", permutation, 10_000_000, 8, 50, 8),
        ("incast of 64 x 1 MB", incast, 1_000_000, 8, 50, None),
    ]:
        matrix = folder / f"{len(pairs)}x{size}.cm"
        lines = [f"{pair} id {number} start 0 size {size}\n" for number, pair in enumerate(pairs, 1)]
        matrix.write_text(f"Nodes 128\nConnections {len(pairs)}\n{''.join(lines)}", encoding="utf-8")
        settings: dict[str, object] = {
            "workload.w.path": matrix,
            "topology.buffer": f"{queue * 4064}B",
            "transport.initial_window": window,
        }
        theirs = partial(run_htsim, program, matrix, queue, window)
        yield Case(f"NDP, {name}", partial(run_rackem, RDMA / "ndp.toml", settings), theirs, target)


def compare(case: Case, repeat: int) -> tuple[list[str], bool]:
    """A row of the table, and whether the target is met. The two take turns."""
    ours, theirs = zip(*((case.ours(), case.theirs()) for _ in range(repeat)), strict=True)
    gains = ratios((result.cpu_s for result in theirs), (result.cpu_s for result in ours))
    figures: list[Callable[[Sequence[float]], float]] = [statistics.fmean, max]
    errors = [f"{figure(ours[0].times_us) / figure(theirs[0].times_us) - 1:+.1%}" for figure in figures]
    row = [case.name, *errors, spread(gains, ".3g"), str(case.target or "")]
    return row, statistics.median(gains) >= (case.target or 0) and len(ours[0].times_us) == len(theirs[0].times_us)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hpcc", type=Path, metavar="FOLDER", help="the simulation folder of HPCC's simulator")
    parser.add_argument("--topology", default="fat", help="a file in its mix folder, without .txt (default: fat)")
    parser.add_argument("--flows", default="flow", help="likewise (default: flow)")
    parser.add_argument("--htsim", type=Path, metavar="PROGRAM", help="htsim_ndp")
    parser.add_argument("--repeat", type=int, default=3, help="rounds, of which the median counts")
    arguments = parser.parse_args()
    if not (arguments.hpcc or arguments.htsim) or arguments.repeat < 1:
        parser.error("name a peer with --hpcc or --htsim, and repeat at least once")
    # The peers are run from their own folders.
    os.environ["RACKEM"] = str(binary())
    with tempfile.TemporaryDirectory() as folder:
        cases = list(ndp_cases(arguments.htsim.resolve(), Path(folder))) if arguments.htsim else []
        if arguments.hpcc:
            cases += roce_cases(arguments.hpcc.resolve(), arguments.topology, arguments.flows)
        results = [compare(case, arguments.repeat) for case in cases]
    header = ["Run", "Error of the mean flow", "Error of the last flow", "Times as fast", "Wanted"]
    print_table(header, (row for row, _ in results))
    sys.exit(0 if all(met for _, met in results) else 1)


if __name__ == "__main__":
    main()
