#!/usr/bin/env python3
"""How fast labs come up and go down, beside Mininet (Debian's package), and how many flows the testbed carries."""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import measure, print_table, rackem
from labs import lab

HOSTS_PER_RACK = 16
CORES = 2
THOUSAND_FLOWS = """
mode = "testbed"
topology = { kind = "switch", hosts = 101, rate = "200Mbit/s", queue = "fair" }
workload.in = { kind = "flows", path = "flows.csv" }
"""


def kernel_memory_kb() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("SUnreclaim"))


def settle() -> None:
    """Waits until the kernel has freed the last network, which it does in the background."""
    before = kernel_memory_kb() + 1000
    while kernel_memory_kb() < before - 100:
        before = kernel_memory_kb()
        time.sleep(1.5)


def time_lab(hosts: int) -> tuple[float, float]:
    """Seconds from the command until a ping has crossed the network, and to take it down."""
    settings = {"topology.racks": hosts // HOSTS_PER_RACK, "topology.hosts_per_rack": HOSTS_PER_RACK}
    settle()
    start = time.perf_counter()
    with lab("two-racks", {**settings, "topology.cores": CORES, "topology.queue": "fifo"}) as network:
        measure(network.command("h0", "ping", "-c", 1, f"h{hosts - 1}"))
        up = time.perf_counter()
    return up - start, time.perf_counter() - up


def time_mininet(hosts: int) -> tuple[float, float]:
    """Mininet runs in namespaces of its own, so that whatever it leaves goes with them."""
    isolated = ["unshare", "--user", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
    script = Path(__file__).with_name("mininet_leaf_spine.py")
    settle()
    report = measure([*isolated, "/usr/bin/python3", script, hosts // HOSTS_PER_RACK, HOSTS_PER_RACK, CORES]).json
    return report["up_s"], report["down_s"]


def networks(repeats: int, with_mininet: bool) -> Iterator[list[str]]:
    totals = {}
    for label, timer, hosts, runs in [
        ("rackem", time_lab, 128, repeats),
        ("Mininet", time_mininet, 128, int(with_mininet)),
        ("rackem", time_lab, 1024, repeats),
    ]:
        if times := [timer(hosts) for _ in range(runs)]:
            up, down = (statistics.median(column) for column in zip(*times, strict=True))
            totals[label, hosts] = up + down
            ratio = f"{(up + down) / totals['rackem', hosts]:.0f}"
            yield [label, str(hosts), f"{up:.2f} s", f"{down:.2f} s", ratio]


def thousand_flows(folder: Path) -> Iterator[list[object]]:
    """Ten flows of 100 kB from each of a hundred hosts into one, all at once."""
    (folder / "scenario.toml").write_text(THOUSAND_FLOWS)
    (folder / "flows.csv").write_text("src,dst,bytes\n" + "".join(f"h{1 + n % 100},h0,100000\n" for n in range(1000)))
    settle()
    for mode in ("flow", "testbed"):
        summary = rackem("run", folder / "scenario.toml", "--mode", mode).json
        flows, fidelity = summary["flows"], summary.get("fidelity") or {"reasons": ["-"]}
        verdict = "; ".join(fidelity["reasons"]) or "ok"
        yield [mode, flows["finished"], f"{flows['p50_s']:.2f} s", f"{flows['max_s']:.2f} s", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of each lab; the median is shown")
    parser.add_argument("--no-mininet", action="store_true")
    arguments = parser.parse_args()
    header = ["Emulator", "Hosts", "Up", "Down", "Both, as a multiple of rackem's"]
    print_table(header, networks(arguments.repeats, not arguments.no_mininet))
    with tempfile.TemporaryDirectory() as folder:
        print_table(["1,000 flows at once", "Finished", "Median", "Longest", "Fidelity"], thousand_flows(Path(folder)))


if __name__ == "__main__":
    main()
