#!/usr/bin/env python3
"""How flow mode's CPU time grows with the flows of a backlog, and its memory with the flows in progress."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator

from common import Measured, overrides, print_table, rackem, ratios, spread


def on_a_switch(hosts: int, workload: str, scheduler: str = "fair") -> Measured:
    network = f"{{ kind = 'switch', hosts = {hosts}, rate = '10Gbit/s' }}"
    settings = {"topology": network, "workload.answers": f"{{ {workload} }}", "policy.scheduler": scheduler}
    return rackem("run", "incast", "--mode", "flow", *overrides(settings))


def overload(scheduler: str) -> Callable[[int], Measured]:
    return lambda flows: on_a_switch(128, f"kind = 'poisson', load = 2, size = '1MB', count = {flows}", scheduler)


def incast(senders: int) -> Measured:
    return on_a_switch(senders + 1, "kind = 'incast', size = '256kB', jitter = '10ms'")


def body(repeat: int) -> Iterator[list[str]]:
    cases = [(f"Overload, `{name}`", overload(name), 1000, 10_000) for name in ("fair", "varys", "aalo")]
    cases += [
        ("Overload, `sincronia`", overload("sincronia"), 1000, 2000),
        ("An incast with jitter", incast, 2000, 20_000),
    ]
    for name, run, few, many in cases:
        short, long = zip(*((run(few).cpu_s, run(many).cpu_s) for _ in range(repeat)), strict=True)
        yield [name, f"{few:,} and {many:,}", spread(long, ".2g"), spread(ratios(long, short), ".1f")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=3)
    repeat = parser.parse_args().repeat
    print_table(["Run", "Flows", "CPU seconds of the larger", "Times the smaller's"], body(repeat))
    runs = [on_a_switch(1000, "kind = 'all-to-all', size = '1MB'") for _ in range(repeat)]
    each = spread([run.peak_mb * 1e6 / run.json["flows"]["count"] for run in runs], ".0f")
    print(f"An all-to-all on 1,000 hosts takes {each} bytes for each flow.")


if __name__ == "__main__":
    main()
