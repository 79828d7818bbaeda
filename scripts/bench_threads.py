#!/usr/bin/env python3
"""What threads gain in packet mode, and what they must never cost. Run it on an idle machine with two cores or more.

`--peer` is the driver that bench_packets.py describes, and `--earlier` a build of rackem without threads. Each
ratio is the median of those of runs that were made one after the other. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench_packets import PERMUTATION, SPEED, TRANSPORT_AND_LINKS, parse_with_rivals
from common import Measured, binary, measure, overrides, print_table, spread

SHORT_FLOWS = '[workload.short]\nkind = "poisson"\nload = 0.1\nsize = "30kB"\ncount = 100000\n'
INCAST = '[workload.long]\nkind = "incast"\nreceiver = "h0"\nsenders = 64\nsize = "1GB"\n'
MATRIX = f'[workload.long]\nkind = "flows"\npath = "{SPEED / "perm1024.cm"}"\n'
# By name: the workloads, k and the duration.
RUNS = {
    "k8": (PERMUTATION, 8, "25ms"),
    "k16": (MATRIX, 16, "2ms"),
    "k16 with short flows": (MATRIX + SHORT_FLOWS, 16, "2ms"),
    "k32": (PERMUTATION, 32, "1ms"),
    "k32 with short flows": (PERMUTATION + SHORT_FLOWS, 32, "500us"),
    "k16 incast": (INCAST, 16, "400ms"),
    "k48": (PERMUTATION, 48, "1ms"),
}
SHARED = [name for name in RUNS if name.startswith(("k16", "k32")) and "incast" not in name]
PARTS = ("gain", "cost", "size", "profile")

# What it is about, its figures, the bound, and whether that is a least.
Finding = tuple[str, Sequence[float], float, bool]


@contextmanager
def command(name: str, threads: int | None, program: Path | None = None) -> Iterator[list[object]]:
    workloads, k, duration = RUNS[name]
    settings = overrides({"topology.k": k, "duration": duration, "transport.stack": "rfc"})
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "scenario.toml"
        scenario.write_text(TRANSPORT_AND_LINKS + workloads, encoding="utf-8")
        yield [program or binary(), "run", scenario, "--json", *settings, *(["--threads", threads] if threads else [])]


def run(name: str, threads: int | None, program: Path | None = None) -> Measured:
    with command(name, threads, program) as words:
        return measure(words)


def speed(run: Measured) -> float:
    """In millions of hops a second."""
    return float(run.json.get("packets", run.json)["hops"]) / run.wall_s / 1e6


def gains(repeat: int, peer: Path | None, earlier: Path | None) -> Iterator[Finding]:
    rounds = []
    for _ in range(repeat):
        speeds = {}
        for name in SHARED:
            speeds[name, 1], speeds[name, 2] = speed(run(name, 1)), speed(run(name, 2))
            if name == "k16" and peer:
                speeds["peer", 1] = speed(measure([peer, 16, SPEED / "perm1024.cm", 0.002]))
            if name == "k32":
                speeds["k8", 1] = speed(run("k8", 1))
            if name == "k32" and earlier:
                speeds["earlier k8", 1] = speed(run("k8", None, earlier))
        rounds.append(speeds)
    medians = ([*key, spread([speeds[key] for speeds in rounds], ".3g")] for key in rounds[0])
    print_table(["Run", "Threads", "Million hops a second"], medians)
    ratios = [(f"{name}: two threads over one", (name, 2), (name, 1), 1.6) for name in SHARED]
    ratios += [
        ("k16: two threads over the peer", ("k16", 2), ("peer", 1), 45),
        ("k32 over k8, on one thread", ("k32", 1), ("k8", 1), 0.5),
        ("k8 over the earlier build", ("k8", 1), ("earlier k8", 1), 1),
    ]
    for what, over, under, bound in ratios:
        if under in rounds[0]:
            yield what, [speeds[over] / speeds[under] for speeds in rounds], bound, True


def costs(repeat: int) -> Iterator[Finding]:
    def slowdown(name: str, threads: int | None) -> list[float]:
        return [run(name, threads).wall_s / run(name, 1).wall_s for _ in range(repeat)]

    for name in ("k8", "k16 incast"):
        yield f"{name}: the default's time over one thread's", slowdown(name, None), 1.05, False
    spin = [sys.executable, "-c", "while True: pass"]
    cores = len(os.sched_getaffinity(0))
    for count in sorted({cores - 1, cores}):
        others = [subprocess.Popen(spin) for _ in range(count)]
        try:
            yield f"k16 with {count} of {cores} cores busy: 8 threads' time over one's", slowdown("k16", 8), 1.05, False
        finally:
            for other in others:
                other.kill()
                other.wait()


def profile(name: str) -> list[str]:
    """The serial share and the balance on one thread, and what Amdahl's law makes of them."""
    with command(name, 1) as words:
        environment = {**os.environ, "RACKEM_PROFILE_PARTS": "1"}
        done = subprocess.run([str(word) for word in words], env=environment, capture_output=True, check=True)
    found = json.loads(done.stderr.splitlines()[-1])
    serial = 1 - found["rounds_s"] / found["total_s"]
    balances = found["balance"].values()
    estimates = (f"{1 / (serial + (1 - serial) / balance):.1f}" for balance in balances)
    return [name, found["parts"], f"{serial:.1%}", " / ".join(f"{own:.1f}" for own in balances), " / ".join(estimates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    arguments = parse_with_rivals(parser, rounds=5)
    peer, earlier = (path and path.resolve() for path in (arguments.peer, arguments.earlier))
    sources: dict[str, Callable[[], Sequence[Finding]]] = {
        "gain": lambda: list(gains(arguments.repeat, peer, earlier)),
        "cost": lambda: list(costs(arguments.repeat)),
        "size": lambda: [("k48: peak memory in MB", [run("k48", None).peak_mb], 2000, False)],
    }
    if "profile" in arguments.only:
        header = ["Run", "Parts", "Serial", "Balance on 2 / 16 / 64 cores", "Estimated speed-up"]
        print_table(header, map(profile, SHARED))
    body = []
    for what, figures, bound, is_least in (
        found for part in sources if part in arguments.only for found in sources[part]()
    ):
        median = statistics.median(figures)
        wanted = f"at {'least' if is_least else 'most'} {bound}"
        body.append([what, spread(figures, ".3g"), wanted, "yes" if (median >= bound) == is_least else "no"])
    print_table(["Target", "Measured", "Wanted", "Met"], body)
    sys.exit(0 if all(row[-1] == "yes" for row in body) else 1)


if __name__ == "__main__":
    main()
