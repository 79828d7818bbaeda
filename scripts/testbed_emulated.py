#!/usr/bin/env python3
"""Real TCP on the testbed's emulated network against packet mode, on flows of all sizes."""

from __future__ import annotations

import argparse
import sys

from common import CASES, print_table, rackem, spread

STATISTICS = {"Median": "p50_error", "90th percentile": "p90_error", "99th percentile": "p99_error"}
CLASSES = {0: "Under 10 kB", 10**4: "10 kB to 100 kB", 10**5: "100 kB to 1 MB", 10**6: "1 MB to 10 MB"}


def errors(seed: int, settings: list[str]) -> dict[int, dict[str, float]]:
    """The testbed's errors, by the least size of each class."""
    flags = [f"--set={setting}" for setting in ["testbed.network=emulated", f"seed={seed}", *settings]]
    found = rackem("validate", CASES / "linux" / "mixed-fifo.toml", "--reference=packet", "--modes=testbed", *flags)
    testbed = found.json["modes"]["testbed"]
    for reason in testbed["fidelity"]["reasons"]:
        print(f"With seed {seed} the testbed did not keep up: {reason}", file=sys.stderr)
    return {each["from_bytes"]: each for each in testbed["by_size"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for rackem")
    arguments = parser.parse_args()
    runs = [errors(seed + 1, arguments.set) for seed in range(arguments.seeds)]
    body = (
        [name, *(spread([run[size][key] for run in runs], "+.0%") for key in STATISTICS.values())]
        for size, name in CLASSES.items()
    )
    print_table(["Flows", *STATISTICS], body)


if __name__ == "__main__":
    main()
