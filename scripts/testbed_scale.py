#!/usr/bin/env python3
"""How fast labs come up and go down, beside Mininet (Debian's package), and how much traffic the testbed carries."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

from common import binary, measure, overrides, print_table, rackem, spread

HOSTS_PER_RACK = 16
CORES = 2


def kernel_memory_kb() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("SUnreclaim"))


def settle() -> None:
    """Waits until the kernel has freed the last network, which it does in the background."""
    before = kernel_memory_kb() + 1000
    while kernel_memory_kb() < before - 100:
        before = kernel_memory_kb()
        time.sleep(1.5)


def time_lab(hosts: int) -> float:
    """Seconds to bring a network up, to have a ping cross it, and to take it down."""
    shape = {"racks": hosts // HOSTS_PER_RACK, "hosts_per_rack": HOSTS_PER_RACK, "cores": CORES, "queue": "fifo"}
    settings = overrides({f"topology.{key}": value for key, value in shape.items()})
    ping = ["sh", "-c", f'exec "$0" lab exec "$RACKEM_LAB" h0 -- ping -c 1 h{hosts - 1}', binary()]
    settle()
    return measure([binary(), "lab", "run", "two-racks", *settings, "--", *ping]).wall_s


def time_mininet(hosts: int) -> float:
    """Mininet runs in namespaces of its own, so that whatever it leaves goes with them."""
    isolated = ["unshare", "--user", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
    script = Path(__file__).with_name("mininet_leaf_spine.py")
    settle()
    report = measure([*isolated, "/usr/bin/python3", script, hosts // HOSTS_PER_RACK, HOSTS_PER_RACK, CORES]).json
    return float(report["up_s"] + report["down_s"])


def body(repeat: int, with_mininet: bool) -> Iterator[list[str]]:
    timers = [("rackem", time_lab, 128), ("rackem", time_lab, 1024)] + [("Mininet", time_mininet, 128)] * with_mininet
    for name, timer, hosts in timers:
        yield [
            f"Seconds for {name} to start and stop {hosts:,} hosts",
            spread([timer(hosts) for _ in range(repeat)], ".3g"),
        ]
    settle()
    reports = [rackem("doctor").json for _ in range(repeat)]
    for name, key in [("kernel's", "capacity"), ("emulated", "emulated_capacity")]:
        rates = [report[key]["bits_per_second"] / 1e9 for report in reports]
        yield [f"Gbit/s that the {name} network carries faithfully", spread(rates, "g")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--no-mininet", action="store_true")
    arguments = parser.parse_args()
    print_table(["What", "Measured"], body(arguments.repeat, not arguments.no_mininet))


if __name__ == "__main__":
    main()
