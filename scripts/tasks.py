#!/usr/bin/env python3
"""The experiments and benchmarks on tasks: forecasts, dispatch around bottlenecks, energy, and speed."""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from common import CASES, data, overrides, print_table, rackem

Settings = Mapping[str, object]

MODELS = ["last", "arima", "hmm", "sliding-hmm"]
NAB = [f"nab/ec2_cpu_utilization_{name}.csv" for name in ["5f5533", "77c1ca", "825cc2", "ac20cd", "fe7f93"]]
LOCALITY: Settings = {"policy.dispatcher": "locality", "policy.forecaster": "last", "policy.late_binding": False}
BACKGROUND = "hosts.workers.background"


def compare(case: str, settings: Settings, seeds: int, *metrics: str) -> Any:
    """The one row of `rackem compare`, whose metrics are by name."""
    path = CASES / "policies" / case
    result = rackem("compare", path, *overrides(settings), "--seeds", seeds, "--jobs", 1, "--metric", ",".join(metrics))
    row = result.json["rows"][0]
    return {metric["name"]: metric for metric in row["metrics"]} | {"runs": row["runs"]}


def interval(metric: Mapping[str, float], digits: int) -> str:
    return f"{metric['mean']:,.{digits}f} ± {metric['ci95'] or 0:,.{digits}f}"


def write_sawtooth(path: Path, steps: int) -> Path:
    """From 0.1 to 0.9 over 20 steps, with noise of 0.02."""
    noise = random.Random(1)
    rows = (f"{step},{0.1 + 0.04 * (step % 20) + noise.gauss(0, 0.02):.4f}\n" for step in range(steps))
    path.write_text("time,value\n" + "".join(rows), encoding="utf-8")
    return path


def forecasts(folder: Path, _seeds: int) -> None:
    """Precision / recall / onset recall, in percent."""
    alibaba = [data("alibaba2018/machine_usage_sample.csv"), "--series", "m_1934..m_1939", "--from", "48h"]
    inputs: dict[str, Sequence[object]] = {
        "NAB": [data(name) for name in NAB],
        "Alibaba": alibaba,
        "sawtooth": [write_sawtooth(folder / "sawtooth.csv", 4000)],
    }

    def cell(name: str, horizon: int, model: str) -> str:
        result = rackem("forecast", *inputs[name], "--model", model, "--horizon", horizon).json
        return " / ".join(f"{100 * (result[key] or 0):.1f}" for key in ["precision", "recall", "onset_recall"])

    body = ([name, steps, *(cell(name, steps, model) for model in MODELS)] for name in inputs for steps in [1, 5])
    print_table(["Series", "Steps ahead", *MODELS], body)


def aware(model: str, late_binding: object, horizon: int = 1) -> Settings:
    return {"policy.forecaster": model, "policy.late_binding": late_binding, "policy.horizon": horizon}


def median_table(columns: Mapping[str, Settings], policies: Mapping[str, Settings], seeds: int) -> None:
    """The median job time in seconds, and its change from `locality`'s."""
    regions = {"topology.path": data("ec2-regions/nine_regions.csv")}

    def medians(policy: Settings) -> list[Any]:
        runs = ({**regions, **column, **policy} for column in columns.values())
        return [compare("wide-area-queries.toml", run, seeds, "jobs.p50_s")["jobs.p50_s"] for run in runs]

    def body() -> Iterator[list[str]]:
        baselines = medians(LOCALITY)
        yield ["locality", *(interval(baseline, 1) for baseline in baselines)]
        for name, policy in policies.items():
            pairs = zip(medians(policy), baselines, strict=True)
            yield [name, *(f"{interval(own, 1)} ({own['mean'] / base['mean'] - 1:+.1%})" for own, base in pairs)]

    print_table([f"{seeds} seeds", *columns], body())


def headline(_folder: Path, seeds: int) -> None:
    """The case as it stands, and with no background."""
    columns: dict[str, Settings] = {"bursts": {}, "none": {f"{BACKGROUND}.share": 0, f"{BACKGROUND}.base": 0}}
    median_table(columns, {"sliding-hmm, late binding": {}}, seeds)


def backgrounds(folder: Path) -> dict[str, Settings]:
    joined = folder / "nab.csv"
    lines = [line for name in NAB for line in data(name).read_text(encoding="utf-8").splitlines()[1:]]
    joined.write_text("".join(f"{step},{line.split(',')[1]}\n" for step, line in enumerate(lines)), encoding="utf-8")
    return {
        "bursts": {},
        "sawtooth": {BACKGROUND: "{ kind = 'sawtooth', base = 0.1, level = 0.9, period = '20s', noise = 0.02 }"},
        "NAB": {BACKGROUND: f"{{ kind = 'series', base = 0.1, path = '{joined}' }}"},
    }


def contributions(folder: Path, seeds: int) -> None:
    """What each forecaster adds, under each kind of background."""
    policies = {model: aware(model, False) for model in MODELS}
    median_table(backgrounds(folder), policies | {"sliding-hmm, horizon 5": aware("sliding-hmm", False, 5)}, seeds)


def binding(folder: Path, seeds: int) -> None:
    """The median job time with late binding against none, with fresh reports and with stale ones."""
    regions = {"topology.path": data("ec2-regions/nine_regions.csv")}

    def row(name: str, background: Settings, every: str) -> list[str]:
        settings = overrides({**regions, **background, "policy.monitor.interval": every})
        sweep = ["--vary", "policy.late_binding=false,true,always", "--seeds", seeds, "--metric", "jobs.p50_s"]
        rows = rackem("compare", CASES / "policies" / "wide-area-queries.toml", *settings, *sweep).json["rows"]
        none, *others = (row["metrics"][0] for row in rows)
        changes = (f"{own['ratio'] - 1:+.1%} ± {100 * (own['ratio_ci95'] or 0):.1f}" for own in others)
        return [name, every, interval(none, 1), *changes]

    body = (row(name, background, every) for every in ["1s", "15s"] for name, background in backgrounds(folder).items())
    print_table(["Background", "Reports every", "None, s", "`true`", '`"always"`'], body)


def sizes(_folder: Path, seeds: int) -> None:
    """The same under bursts, on smaller and larger clusters."""
    columns = {f"{9 * hosts} hosts": {"topology.hosts_per_region": hosts} for hosts in [2, 4, 8]}
    policies = {model: aware(model, False) for model in MODELS}
    median_table(columns, policies, seeds)


def energy(_folder: Path, seeds: int) -> None:
    """Each dispatcher against the least energy that is possible in the time that it took."""
    policies: dict[str, Settings] = {name: {"policy.dispatcher": name} for name in ["fifo", "sjf", "ece", "ece2"]}
    policies |= {f"ece, slack {slack}": {"policy.ece.slack": slack} for slack in [1, 1.5, 2, 4, 6.5]}

    def row(name: str) -> list[object]:
        keys = ["energy.joules", "energy.bound_joules", "energy.time_s", "tasks.mean_waiting_s"]
        result = compare("three-reducers.toml", policies[name], seeds, *keys)
        joules, bound, seconds, waiting = (result[key] for key in keys)
        longest = max(run["energy"]["slack"] for run in result["runs"])
        fewest = min(run["coflows"]["finished"] for run in result["runs"])
        above = f"{joules['mean'] / bound['mean'] - 1:.2%}"
        return [name, interval(joules, 0), above, interval(seconds, 2), f"{longest:.4f}", interval(waiting, 1), fewest]

    header = ["Energy, J", "Above the frontier", "Time, s", "Highest slack", "Waiting, s", "Fewest coflows done"]
    print_table([f"{seeds} seeds", *header], map(row, policies))


def speed(folder: Path, _seeds: int) -> None:
    """100,000 tasks on 1,000 hosts, and the cost of a sliding-HMM step as its history grows."""
    scenario = folder / "large.toml"
    scenario.write_text(
        "mode = 'flow'\n"
        "topology = { kind = 'leaf-spine', racks = 25, hosts_per_rack = 40, cores = 10, rate = '10Gbit/s' }\n"
        "workload.queries = { kind = 'queries', count = 2900, load = 0.3 }\n"
        "[hosts.workers]\non = 'all'\nslots = 6\n"
        "background = { kind = 'bursts', base = 0.1, level = 0.85, share = 0.2, mean_length = '60s' }\n",
        encoding="utf-8",
    )

    def run(name: str, policy: Settings) -> list[object]:
        measured = rackem("run", scenario, *overrides(policy))
        counts = (f"{measured.json[key]['finished']:,}" for key in ["tasks", "flows"])
        return [name, *counts, f"{measured.wall_s:.1f}", f"{measured.cpu_s:.1f}", f"{measured.peak_mb:.0f}"]

    lube = {"policy.dispatcher": "bottleneck-aware", **aware("sliding-hmm", True)}
    runs = (run(name, policy) for name, policy in [("locality", {}), ("bottleneck-aware, sliding-hmm", lube)])
    print_table(["Dispatcher", "Tasks", "Flows", "Wall, s", "CPU, s", "Memory, MB"], runs)

    def update(steps: int, window: int) -> list[object]:
        command = ["forecast", write_sawtooth(folder / "long.csv", 2 * steps), "--model", "sliding-hmm"]
        times = [rackem(*command, "--set", f"window={window}").json["series"][0]["update_s"] for _ in range(3)]
        return [f"{steps:,}", f"{window:,}", f"{statistics.median(times) * 1e6:.1f}"]

    cases = [(2000, 1000), (20_000, 1000), (200_000, 1000), (200_000, 100_000)]
    print_table(["History, steps", "Window", "Update and forecast, µs"], (update(*case) for case in cases))


def main() -> None:
    parts: list[Callable[[Path, int], None]] = [forecasts, headline, contributions, binding, sizes, energy, speed]
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(by_name))
    parser.add_argument("--seeds", type=int, default=15)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts:
            by_name[name](Path(folder), arguments.seeds)


if __name__ == "__main__":
    main()
