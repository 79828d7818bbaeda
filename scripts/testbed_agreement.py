#!/usr/bin/env python3
"""How far the testbed and packet mode agree with exact max-min sharing, on random scenarios of long flows."""

from __future__ import annotations

import argparse
import random
import tempfile
from pathlib import Path

from common import CASES, overrides, print_table, rackem, spread

TWO_RACKS = CASES / "modes" / "two-racks.toml"


def random_scenario(seed: int, folder: Path) -> dict[str, object]:
    """Twelve flows of 5 to 20 MB on two or three racks and one to four cores."""
    draw = random.Random(seed)
    racks, cores = draw.choice([2, 3]), 1 + seed % 4
    lines = ["src,dst,bytes,start_s"]
    for start in sorted(draw.choice([0, 0.25, 0.5, 1]) for _ in range(12)):
        src, dst = draw.sample(range(4 * racks), 2)
        lines.append(f"h{src},h{dst},{draw.randint(5, 20) * 1_000_000},{start}")
    path = folder / f"flows-{seed}.csv"
    path.write_text("\n".join(lines) + "\n")
    settings: dict[str, object] = {"seed": seed, "workload.mix.path": path, "topology.racks": racks}
    return settings | {"topology.cores": cores, "topology.uplink_rate": "200Mbit/s" if cores == 1 else "100Mbit/s"}


def row(queue: str, scenarios: list[dict[str, object]]) -> list[str]:
    """The median error of a flow in each scenario."""
    runs = [
        rackem("validate", TWO_RACKS, *overrides(own | {"topology.queue": queue})).json["modes"] for own in scenarios
    ]
    errors = (spread([run[mode]["flows"]["median_error"] for run in runs], ".1%") for mode in ("testbed", "packet"))
    return [f"`{queue}`", *errors, f"{sum(run['testbed']['fidelity']['ok'] for run in runs)} of {len(runs)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", type=int, default=5, help="how many there are")
    count = parser.parse_args().scenarios
    with tempfile.TemporaryDirectory() as folder:
        drawn = [random_scenario(seed + 1, Path(folder)) for seed in range(count)]
        print_table(["Queues", "Testbed", "Packet mode", "Kept up"], (row(queue, drawn) for queue in ("fair", "fifo")))


if __name__ == "__main__":
    main()
