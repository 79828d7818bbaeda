#!/usr/bin/env python3
"""Packet mode's speed and memory on one thread, alone or side by side with another simulator such as htsim.

The peer is a program that is built already. It is run as `DRIVER K MATRIX SECONDS`, and must:

- build a fat-tree of that k, with 10 Gbit/s links of 1 us and a 150 kB drop-tail queue at every port, hosts included;
- run one NewReno flow for each line of the htsim connection matrix, on one of its shortest paths, with packets of
  1,500 B, an initial window of 10, a slow-start threshold of 100, and an ACK of 40 B back across the network for each;
- stop after that much simulated time, using one thread and no loggers;
- print only `{"hops": N, "delivered": N}`: link crossings with ACKs, and data segments delivered in order.

With `--earlier`, a build of rackem that has only one stack runs beside both of today's.

The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from common import CASES, Measured, binary, measure, overrides, print_table, ratios, spread

SPEED = CASES / "speed"
SCENARIO = (SPEED / "fat-tree.toml").read_text(encoding="utf-8")
TRANSPORT_AND_LINKS = SCENARIO.split("[workload.")[0].replace('stack = "rfc"\n', "")
# The share of an earlier build's speed that each stack must keep.
STACKS = {"rfc": 0.9, "linux": 0.8}


@dataclass(frozen=True)
class Case:
    k: int
    seconds: float
    # A connection matrix, or None for a random permutation.
    matrix: str | None
    # How many times the peer's speed is wanted; None if the peer does not run it.
    target: float | None = None
    settings: Mapping[str, object] = field(default_factory=dict)


RUNS = {
    "k8": Case(8, 0.05, "perm128.cm", 10),
    "k16": Case(16, 0.002, "perm1024.cm", 10),
    "incast": Case(8, 6, "incast64.cm", 3),
    "fair": Case(8, 0.05, "perm128.cm", settings={"topology.queue": "fair"}),
    "dctcp": Case(8, 0.05, "perm128.cm", settings={"transport.congestion": "dctcp", "topology.ecn_threshold": "30kB"}),
    "k32": Case(32, 0.001, None),
}
MILLION_FLOWS = '[workload.short]\nkind = "poisson"\nload = 0.3\nsize = "10kB"\ncount = 1000000\n'
MATRIX = '[workload.long]\nkind = "flows"\n'
PERMUTATION = '[workload.long]\nkind = "permutation"\nsize = "2GB"\n'


@dataclass(frozen=True)
class Figures:
    hops: int
    delivered: int
    # Hops a CPU second, round by round.
    speeds: Sequence[float]
    peak_mb: float

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)

    def cells(self, peer: Figures | None) -> list[str]:
        gain = spread(ratios(self.speeds, peer.speeds), ".3g") if peer and peer is not self else ""
        speed = spread([speed / 1e6 for speed in self.speeds], ".3g")
        return [f"{self.hops / 1e6:.1f}", speed, gain, f"{self.peak_mb:.0f}"]


def summarize(runs: Sequence[Measured]) -> Figures:
    counts = runs[0].json.get("packets", runs[0].json)
    speeds = [counts["hops"] / run.cpu_s for run in runs]
    return Figures(counts["hops"], counts["delivered"], speeds, max(run.peak_mb for run in runs))


def run_workload(program: Path, workload: str, settings: Mapping[str, object]) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "scenario.toml"
        scenario.write_text(TRANSPORT_AND_LINKS + workload, encoding="utf-8")
        # An earlier build may not know the flag.
        threads = ["--threads", 1] if program == binary() else []
        return measure([program, "run", scenario, "--json", *overrides(settings), *threads])


def run_case(program: Path, name: str, stack: Mapping[str, object]) -> Measured:
    if name == "million":
        return run_workload(program, MILLION_FLOWS, {"duration": "100s", **stack})
    case = RUNS[name]
    settings = {"topology.k": case.k, "duration": f"{case.seconds}s", **case.settings, **stack}
    if case.matrix is None:
        return run_workload(program, PERMUTATION, settings)
    return run_workload(program, MATRIX, {**settings, "workload.long.path": SPEED / case.matrix})


def plan(
    names: Sequence[str], peer: Path | None, earlier: Path | None
) -> dict[tuple[str, str], Callable[[], Measured]]:
    """What to run, by the name of the run and of the simulator."""
    jobs: dict[tuple[str, str], Callable[[], Measured]] = {}
    for name in names:
        for stack in STACKS:
            jobs[name, stack] = partial(run_case, binary(), name, {"transport.stack": stack})
        if (case := RUNS.get(name)) and case.target and case.matrix:
            if earlier:
                jobs[name, "earlier"] = partial(run_case, earlier.resolve(), name, {})
            if peer:
                jobs[name, "peer"] = partial(measure, [peer.resolve(), case.k, SPEED / case.matrix, case.seconds])
    return jobs


def verdicts(figures: Mapping[tuple[str, str], Figures]) -> list[tuple[str, float, str, bool]]:
    """Each target that these runs bear on: what it is about, the figure, the bound, and whether it is met."""
    found = []

    def at_least(what: str, figure: float, bound: float) -> None:
        found.append((what, figure, f"at least {bound:.3g}", figure >= bound))

    def at_most(what: str, figure: float, bound: float) -> None:
        found.append((what, figure, f"at most {bound:.3g}", figure <= bound))

    for (name, simulator), ours in figures.items():
        if simulator in STACKS and (earlier := figures.get((name, "earlier"))):
            at_least(
                f"{name}, {simulator}: speed over the earlier build's", ours.speed / earlier.speed, STACKS[simulator]
            )
        if name == "fair" and (fifo := figures.get(("k8", simulator))):
            at_least(f"fair, {simulator}: speed over that of FIFO", ours.speed / fifo.speed, 0.7)
        if simulator != "rfc":
            continue
        if peer := figures.get((name, "peer")):
            at_least(f"{name}: speed over the peer's", ours.speed / peer.speed, RUNS[name].target or 0)
            at_least(f"{name}: goodput over the peer's", ours.delivered / peer.delivered, 0.85)
            if name == "k16":
                at_most("k16: memory over the peer's", ours.peak_mb / peer.peak_mb, 2)
        if name in ("k32", "million"):
            at_most(f"{name}: memory in MB", ours.peak_mb, 500)
    return found


def parse_with_rivals(parser: argparse.ArgumentParser, rounds: int) -> argparse.Namespace:
    """Adds the programs to compare with and the number of rounds, then reads and checks the command line."""
    parser.add_argument("--peer", type=Path, metavar="DRIVER", help="the other simulator's driver")
    parser.add_argument("--earlier", type=Path, metavar="RACKEM", help="an earlier build to compare with")
    parser.add_argument(
        "--repeat", type=int, default=rounds, help=f"rounds, of which the median counts (default: {rounds})"
    )
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    for program in (arguments.peer, arguments.earlier):
        if program and not program.is_file():
            parser.error(f"{program} does not exist")
    return arguments


def main() -> None:
    names = [*RUNS, "million"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", nargs="+", choices=names, default=names, help="default: all")
    arguments = parse_with_rivals(parser, rounds=3)

    # Whole rounds, so that a busy spell of the machine falls on both simulators.
    jobs = plan(arguments.runs, arguments.peer, arguments.earlier)
    rounds = [{key: job() for key, job in jobs.items()} for _ in range(arguments.repeat)]
    figures = {key: summarize([results[key] for results in rounds]) for key in jobs}
    header = ["Run", "Simulator", "Million hops", "Million hops a CPU second", "Times the peer's", "Peak memory, MB"]
    print_table(header, ([*key, *found.cells(figures.get((key[0], "peer")))] for key, found in figures.items()))
    checked = verdicts(figures)
    body = ([what, f"{figure:.3g}", bound, "yes" if met else "no"] for what, figure, bound, met in checked)
    print_table(["Target", "Measured", "Wanted", "Met"], body)
    sys.exit(0 if all(met for *_, met in checked) else 1)


if __name__ == "__main__":
    main()
