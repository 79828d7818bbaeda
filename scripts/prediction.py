#!/usr/bin/env python3
"""Flow mode against packet mode and real sockets on short flows: errors, speed, and `validate --fit`."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from common import CASES, data, overrides, print_table, rackem

Case = tuple[str, Path, Mapping[str, object]]
WEB_SEARCH, SHORT_FLOWS = (CASES / "prediction" / f"{name}.toml" for name in ("web-search", "short-flows"))
MIXED_FIFO = CASES / "linux" / "mixed-fifo.toml"
TCP = {"transport.fluid": "tcp"}
STATISTICS = ["p50_error", "p90_error", "p99_error"]
# A class with fewer flows has no percentiles to speak of.
FEWEST_FLOWS = 30


def web_search(congestion: str, sizes: str, load: float) -> dict[str, object]:
    path = data(f"hpcc/{sizes}_distribution.txt")
    return {"transport.congestion": congestion, "workload.web.path": path, "workload.web.load": load}


def benchmark_cases() -> Iterator[Case]:
    for congestion in ("dctcp", "cubic"):
        for sizes in ("WebSearch", "FbHdp"):
            for load in (0.3, 0.5, 0.7):
                yield f"{sizes}, `{congestion}`, {load}", WEB_SEARCH, web_search(congestion, sizes, load)
    yield "`mixed-fifo`", MIXED_FIFO, {}


def generated(
    topology: str, mean: str, sigma: float, load: float, count: int, **transport: object
) -> dict[str, object]:
    size = f'{{ kind = "lognormal", mean = "{mean}", sigma = {sigma} }}'
    workload = f'{{ kind = "poisson", load = {load}, count = {count}, size = {size} }}'
    settings = {f"transport.{key}": value for key, value in transport.items()}
    return {"topology": f"{{ {topology} }}", "workload.web": workload, **settings}


def grain_cases() -> Iterator[Case]:
    """Those on which the model's constants were chosen."""
    racks = 'kind = "leaf-spine", racks = 3, hosts_per_rack = 6, cores = 2'
    fast = f'{racks}, rate = "25Gbit/s", uplink_rate = "50Gbit/s", delay = "2us", buffer = "800kB"'
    marking, slow = f'{fast}, ecn_threshold = "150kB"', 'kind = "switch", hosts = 12, rate = "1Gbit/s", delay = "20us"'
    yield (
        "25 Gbit/s, `dctcp`",
        MIXED_FIFO,
        generated(marking, "500kB", 2, 0.5, 30000, congestion="dctcp", min_rto="10ms"),
    )
    light = generated(marking, "2MB", 1.8, 0.25, 15000, congestion="dctcp", min_rto="10ms")
    yield "25 Gbit/s, `dctcp`, light load", MIXED_FIFO, light
    yield "25 Gbit/s, `cubic`", MIXED_FIFO, generated(fast, "500kB", 2, 0.5, 30000, min_rto="10ms")
    yield "1 Gbit/s, `cubic`", MIXED_FIFO, generated(slow, "300kB", 1.8, 0.5, 30000)
    yield "250 Mbit/s, `cubic`", MIXED_FIFO, generated(f'{racks}, rate = "250Mbit/s"', "150kB", 1.7, 0.25, 15000)
    yield (
        "250 Mbit/s, `fair` queues",
        MIXED_FIFO,
        generated(f'{racks}, rate = "250Mbit/s", queue = "fair"', "150kB", 1.7, 0.25, 8000),
    )
    small = generated(marking, "40kB", 1.8, 0.6, 100000, congestion="dctcp")
    yield "25 Gbit/s, `dctcp`, small flows", MIXED_FIFO, small


def unseen_cases() -> Iterator[Case]:
    tree, switch = 'kind = "fat-tree", k = 4', 'kind = "switch", hosts = 16'
    hundred = f'{tree}, rate = "100Gbit/s", delay = "1us", buffer = "2MB", ecn_threshold = "300kB"'
    forty = f'{tree}, rate = "40Gbit/s", delay = "3us", buffer = "1MB"'
    gigabit = f'{switch}, rate = "1Gbit/s"'
    yield "`short-flows`", SHORT_FLOWS, {"workload.rpc.count": 100_000}
    yield "Fat-tree, 100 Gbit/s, `dctcp`", MIXED_FIFO, generated(hundred, "400kB", 1.9, 0.4, 10000, congestion="dctcp")
    yield "Fat-tree, 40 Gbit/s, `reno`", MIXED_FIFO, generated(forty, "200kB", 1.7, 0.4, 10000, congestion="reno")
    yield "Round trips of 20 ms", MIXED_FIFO, generated(f'{gigabit}, delay = "5ms"', "400kB", 1.6, 0.3, 6000)
    yield "`fair` queues", MIXED_FIFO, generated(f'{gigabit}, queue = "fair"', "200kB", 1.8, 0.5, 6000)
    fair_tree = f'{tree}, rate = "10Gbit/s", queue = "fair"'
    yield "Fat-tree, `fair` queues", MIXED_FIFO, generated(fair_tree, "300kB", 1.7, 0.4, 8000)
    yield "Handshakes", MIXED_FIFO, generated(gigabit, "100kB", 1.8, 0.4, 8000, handshake=True)
    yield (
        "Reused connections",
        MIXED_FIFO,
        generated(f'{gigabit}, delay = "100us"', "100kB", 1.5, 0.3, 8000, reuse=True),
    )
    yield "`bbr`", MIXED_FIFO, generated(f'{gigabit}, delay = "100us"', "200kB", 1.7, 0.4, 6000, congestion="bbr")
    yield "0.1% loss", MIXED_FIFO, generated(f"{gigabit}, loss = 0.001", "200kB", 1.6, 0.3, 6000)
    for scheduler in ("varys", "aalo", "sincronia"):
        settings = generated(gigabit, "200kB", 1.6, 0.4, 4000) | {"policy.scheduler": scheduler}
        yield f"`{scheduler}`", MIXED_FIFO, settings


def by_class(mode: Any, key: str) -> dict[int, float]:
    return {each["from_bytes"]: each[key] for each in mode["by_size"] if each["count"] >= FEWEST_FLOWS}


def worst(modes: Sequence[Any], key: str) -> str:
    """The error of a statistic, as a mean over these runs, in the class of sizes in which that is largest."""
    runs = [by_class(mode, key) for mode in modes]
    means = [statistics.mean(run[size] for run in runs) for size in runs[0] if all(size in run for run in runs)]
    return f"{max(means, key=abs):+.0%}"


def errors(cases: Iterator[Case], settings: Mapping[str, object], seeds: int) -> Iterator[list[str]]:
    for name, scenario, own in cases:
        given = [scenario, *overrides({**own, **settings})]
        against = ["--reference", "packet", "--modes", "flow"]
        with tempfile.TemporaryDirectory() as folder:
            runs = [rackem("validate", *given, *against, "--set", f"seed={seed + 1}") for seed in range(seeds)]
            # The same flows in packet mode again, with segments that leave their hosts a little differently.
            rackem("run", *given, "--mode", "packet", "--set", "transport.jitter=1.5us", "--out", folder)
            again = rackem("validate", *given, "--modes", "packet", "--measured", f"{folder}/flows.csv")
        modes, itself = [run.json["modes"]["flow"] for run in runs], again.json["modes"]["packet"]
        is_outside = any("outside" in note for note in modes[0]["approximations"])
        cells = [", ".join(worst(some, key) for key in STATISTICS) for some in (modes[:1], modes, [itself])]
        of_a_flow = [f"{mode['flows']['median_error']:.0%}" for mode in (modes[0], itself)]
        yield [name + (" (flagged)" if is_outside else ""), *cells, *of_a_flow]


def against_sockets(repeat: int, settings: Mapping[str, object]) -> Iterator[list[str]]:
    found = rackem("validate", MIXED_FIFO, "--reference", "testbed", "--repeat", repeat, *overrides(settings)).json
    sides: dict[str, Any] = {"`tcp`": found["modes"]["flow"], "Packet mode": found["modes"]["packet"]}
    for name, side in (sides | {"Noise floor": found["noise_floor"]}).items():
        cells = [" ".join(f"{each[key]:+.0%}" for each in side["by_size"]) for key in ["mean_error", *STATISTICS]]
        yield [name, *cells, f"{side['flows']['median_error']:.0%}"]


def speed(repeats: int) -> Iterator[list[str]]:
    """The modes take turns, so that a slow spell of the machine falls on all."""
    ways: list[Mapping[str, object]] = [{"mode": "packet"}, {"mode": "flow"}, {"mode": "flow", **TCP}]
    cases: list[Case] = [
        ("`short-flows`", SHORT_FLOWS, {}),
        ("`web-search`", WEB_SEARCH, web_search("dctcp", "WebSearch", 0.5)),
    ]
    for name, scenario, settings in cases:
        rounds = [[rackem("run", scenario, *overrides({**settings, **way})) for way in ways] for _ in range(repeats)]
        times = [statistics.median(run.cpu_s for run in runs) for runs in zip(*rounds, strict=True)]
        cells = [f"{time:.3g} s, {run.peak_mb:.0f} MB" for time, run in zip(times, rounds[0], strict=True)]
        yield [name, *cells, *(f"{times[0] / time:.1f}" for time in times[1:])]


def fits(source: Mapping[str, object], starts: Sequence[tuple[float, float]]) -> Iterator[list[str]]:
    """Measures a network with 1 ms links and 90 kB buffers, and fits scenarios that have both wrong."""
    network = 'kind = "switch", hosts = 6, rate = "100Mbit/s", delay = "1ms", buffer = "90kB"'
    truth = overrides(generated(network, "150kB", 1.5, 0.5, 3000))
    with tempfile.TemporaryDirectory() as folder:
        rackem("run", MIXED_FIFO, *truth, *overrides(source), "--out", folder)
        for delay, buffer in starts:
            wrong = overrides({"topology.delay": f"{delay:.3f}ms", "topology.buffer": f"{90 * buffer:.0f}kB"})
            # With another seed, packet mode cannot simply repeat its own run.
            wrong += ["--measured", f"{folder}/flows.csv", "--replay", "--set", "seed=2"]
            fit = rackem("validate", MIXED_FIFO, *truth, *wrong, "--fit", "delay,buffer").json["fit"]
            found = [f"{value['before']} to {value['after']}" for value in reversed(fit["settings"].values())]
            yield [*found, *(f"{fit[when]['flows']['median_error']:.1%}" for when in ("before", "after")), fit["runs"]]


def main() -> None:
    groups = {"benchmarks": benchmark_cases, "unseen": unseen_cases, "grain": grain_cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[*groups, "sockets", "speed", "fit"])
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for a group, `sockets`, or the run that `fit` measures",
    )
    parser.add_argument("--seeds", type=int, default=5, help="how many the errors are averaged over")
    parser.add_argument("--repeats", type=int, default=5, help="of the testbed, or of a timed run")
    arguments = parser.parse_args()
    header = ["Median", "90%", "99%", "Median error of a flow"]
    settings = TCP | dict(setting.split("=", 1) for setting in arguments.set)
    if arguments.what in groups:
        columns = ["Seed 1", f"Mean of {arguments.seeds} seeds", "Packet mode against itself", "Of a flow", "Itself"]
        print_table(["Scenario", *columns], errors(groups[arguments.what](), settings, arguments.seeds))
    elif arguments.what == "sockets":
        print_table(["By class of sizes", "Mean", *header], against_sockets(arguments.repeats, settings))
    elif arguments.what == "speed":
        print_table(
            ["Scenario", "Packet mode", "`ideal`", "`tcp`", "Speed of `ideal`", "Of `tcp`"], speed(arguments.repeats)
        )
    else:
        starts = [(3, 3), (3, 1 / 3), (1 / 3, 3), (1 / 3, 1 / 3)]
        print_table(
            ["Delay", "Buffer", "Error on the second half", "After", "Runs"],
            fits({"mode": "testbed"} | settings, starts),
        )


if __name__ == "__main__":
    main()
