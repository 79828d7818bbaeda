#!/usr/bin/env python3
"""How often `rackem probe --infer` finds a link that cross traffic congests in one direction."""

from __future__ import annotations

import argparse
import random
import tempfile
from pathlib import Path
from typing import Any

from common import print_table, rackem, spread

RACKS, HOSTS_PER_RACK = 4, 3
STREAM = 15e6


def scenario(seed: int, rate: str) -> tuple[str, tuple[str, str]]:
    """A scenario, and its congested link. The seed picks the rack and the direction.

    Three streams of UDP between one rack and the three others meet only on that rack's uplink, and leave a third of it.
    """
    choices = random.Random(seed)
    rack, is_upward = choices.randrange(RACKS), choices.random() < 0.5
    own = [f"h{rack * HOSTS_PER_RACK + index}" for index in range(HOSTS_PER_RACK)]
    others = [
        f"h{other * HOSTS_PER_RACK + choices.randrange(HOSTS_PER_RACK)}" for other in range(RACKS) if other != rack
    ]
    src, dst = (own, others) if is_upward else (others, own)
    shape = f"racks = {RACKS}, hosts_per_rack = {HOSTS_PER_RACK}, cores = 1, rate = '{rate}'"
    text = (
        f"seed = {seed}\ntopology = {{ kind = 'leaf-spine', {shape} }}\n"
        f"workload.cross = {{ kind = 'constant-rate', src = {src}, dst = {dst}, rate = '{STREAM}bit/s' }}\n"
    )
    return text, (f"tor{rack}", "core0") if is_upward else ("core0", f"tor{rack}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", default=["flow", "packet", "testbed"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--window", default="1s")
    options = parser.parse_args()

    def row(mode: str, path: Path) -> list[object]:
        found, clear_back, errors, probes = 0, 0, [], []
        for seed in range(1, options.seeds + 1):
            text, ends = scenario(seed, "70Mbit/s")
            path.write_text(text, encoding="utf-8")
            inferred = rackem("probe", path, "--infer", "--mode", mode, "--window", options.window).json
            links: dict[tuple[str, ...], Any] = {(link["from"], link["to"]): link for link in inferred["links"]}
            link = links[ends]
            found += link is inferred["links"][0] and link["status"] == "congested"
            clear_back += links[ends[::-1]]["status"] == "clear"
            errors.append(link["bits_per_second"] / (link["nominal_bits_per_second"] - HOSTS_PER_RACK * STREAM) - 1)
            probes.append(len(inferred["probes"]))
        return [mode, found, clear_back, spread(errors, "+.0%"), spread(probes, "g")]

    header = ["Mode", "Found as the narrowest", "Its other direction clear", "Error of its rate", "Probes"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, (row(mode, Path(folder) / "cross.toml") for mode in options.modes))


if __name__ == "__main__":
    main()
