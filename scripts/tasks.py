#!/usr/bin/env python3
"""The experiments on tasks: forecasts, dispatch around bottlenecks, and energy."""

from __future__ import annotations

import argparse
import random
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from common import CASES, data, print_table, rackem, ratios, seeded, spread

Settings = Mapping[str, object]

MODELS = ["last", "arima", "hmm", "sliding-hmm"]
NAB = [f"nab/ec2_cpu_utilization_{name}.csv" for name in ["5f5533", "77c1ca", "825cc2", "ac20cd", "fe7f93"]]
SAWTOOTH = "{ kind = 'sawtooth', base = 0.1, level = 0.9, period = '20s', noise = 0.02 }"


def write_sawtooth(path: Path) -> Path:
    """From 0.1 to 0.9 over 20 steps, with noise of 0.02."""
    noise = random.Random(1)
    rows = (f"{step},{0.1 + 0.04 * (step % 20) + noise.gauss(0, 0.02):.4f}\n" for step in range(4000))
    path.write_text("time,value\n" + "".join(rows), encoding="utf-8")
    return path


def forecasts(_seeds: int) -> None:
    """Precision / recall / onset recall in percent, one step ahead."""

    def cell(files: Sequence[object], model: str) -> str:
        result = rackem("forecast", *files, "--model", model).json
        return " / ".join(f"{100 * (result[key] or 0):.0f}" for key in ["precision", "recall", "onset_recall"])

    with tempfile.TemporaryDirectory() as folder:
        inputs: dict[str, Sequence[object]] = {
            "EC2": [data(name) for name in NAB],
            "Alibaba": [data("alibaba2018/machine_usage_sample.csv"), "--series", "m_1934..m_1939", "--from", "48h"],
            "Sawtooth": [write_sawtooth(Path(folder) / "sawtooth.csv")],
        }
        body = ([name, *(cell(files, model) for model in MODELS)] for name, files in inputs.items())
        print_table(["Series", *(f"`{model}`" for model in MODELS)], body)


def dispatch(seeds: int) -> None:
    """The median job's time under `bottleneck-aware`, over that under `locality`."""
    regions = {"topology.path": data("ec2-regions/nine_regions.csv")}
    columns: dict[str, Settings] = {
        "Bursts": {},
        "Bursts, reports every 15 s": {"policy.monitor.interval": "15s"},
        "Sawtooth": {"hosts.workers.background": SAWTOOTH},
    }

    def times(policy: Settings) -> list[list[float]]:
        case = CASES / "policies" / "wide-area-queries.toml"
        runs = (seeded(case, {**regions, **column, **policy}, seeds) for column in columns.values())
        return [[run["jobs"]["p50_s"] for run in column] for column in runs]

    def body() -> Iterator[list[str]]:
        baselines = times({"policy.dispatcher": "locality", "policy.forecaster": "last"})
        for model, binding in [("last", "false"), *(("sliding-hmm", rule) for rule in ("false", "true", "always"))]:
            pairs = zip(times({"policy.forecaster": model, "policy.late_binding": binding}), baselines, strict=True)
            yield [f"`{model}`", f"`{binding}`", *(spread(ratios(*pair), ".2f") for pair in pairs)]

    print_table(["Forecaster", "Late binding", *columns], body())


def energy(seeds: int) -> None:
    """Each dispatcher against the least energy that is possible in the time that it took."""
    policies: dict[str, Settings] = {f"`{own}`": {"policy.dispatcher": own} for own in ["fifo", "sjf", "ece", "ece2"]}
    policies |= {f"`ece` with a slack of {slack}": {"policy.ece.slack": slack} for slack in [2, 4]}

    def row(name: str) -> list[str]:
        runs = [run["energy"] for run in seeded(CASES / "policies" / "three-reducers.toml", policies[name], seeds)]
        used, above = [run["joules"] / 1e3 for run in runs], [run["joules"] / run["bound_joules"] - 1 for run in runs]
        return [name, spread(used, ".1f"), spread([run["time_s"] for run in runs], ".1f"), spread(above, ".1%")]

    print_table(["Dispatcher", "Energy, kJ", "Time, s", "Energy above the frontier"], map(row, policies))


def main() -> None:
    tables = {table.__name__: table for table in [forecasts, dispatch, energy]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.seeds)


if __name__ == "__main__":
    main()
