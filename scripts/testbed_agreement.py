#!/usr/bin/env python3
"""How far the testbed and packet mode agree with exact max-min sharing, on two-racks and random scenarios like it."""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import CASES, overrides, print_table, rackem

TWO_RACKS = CASES / "modes" / "two-racks.toml"


def random_scenario(seed: int, folder: Path) -> tuple[str, dict[str, object]]:
    """Twelve flows of 5 to 20 MB on two or three racks and one to four cores: a label, and the settings."""
    draw = random.Random(seed)
    racks, cores = draw.choice([2, 3]), 1 + seed % 4
    lines = ["src,dst,bytes,start_s"]
    for start in sorted(draw.choice([0, 0.25, 0.5, 1]) for _ in range(12)):
        src, dst = draw.sample(range(4 * racks), 2)
        lines.append(f"h{src},h{dst},{draw.randint(5, 20) * 1_000_000},{start}")
    path = folder / f"flows-{seed}.csv"
    path.write_text("\n".join(lines) + "\n")
    settings: dict[str, object] = {"seed": seed, "workload.mix.path": path, "topology.racks": racks}
    settings |= {"topology.cores": cores, "topology.uplink_rate": "200Mbit/s" if cores == 1 else "100Mbit/s"}
    return f"seed {seed}: racks {racks}, cores {cores}", settings


def table(queue: str, scenarios: list[tuple[str, dict[str, object]]]) -> Iterator[list[str]]:
    """Flow mode gives ACKs no capacity. The third run, with a quarter as many, shows how much error is theirs."""
    history: list[list[float]] = []
    for label, settings in scenarios:
        command = ["validate", TWO_RACKS, *overrides(settings | {"topology.queue": queue})]
        modes = rackem(*command).json["modes"]
        few_acks = rackem(*command, "--modes", "packet", "--set", "transport.ack_every=8").json["modes"]
        runs = [modes["testbed"], modes["packet"], few_acks["packet"]]
        history.append([run["flows"][key] for run in runs for key in ("median_error", "p95_error")])
        verdict = "; ".join(modes["testbed"]["fidelity"]["reasons"]) or "ok"
        yield [label, *(f"{error:.2%}" for error in history[-1]), verdict]
    yield ["median of these", *(f"{statistics.median(column):.2%}" for column in zip(*history, strict=True)), ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queue", choices=["fair", "fifo"], action="append", help="default: both")
    parser.add_argument("--scenarios", type=int, default=6, help="how many random ones")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        drawn = [random_scenario(seed, Path(folder)) for seed in range(1, arguments.scenarios + 1)]
        for queue in arguments.queue or ["fair", "fifo"]:
            runs = [word for run in ("Testbed", "Packet mode", "With `ack_every = 8`") for word in (run, "95%")]
            header = [f"`{queue}` queues", *runs, "Fidelity"]
            print_table(header, table(queue, [("two-racks", {}), *drawn]))


if __name__ == "__main__":
    main()
