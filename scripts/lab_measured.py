#!/usr/bin/env python3
"""Sends the flows of two-racks with iperf3 in a lab, and passes their times to `rackem validate --measured`."""

from __future__ import annotations

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import CASES, binary, measure, rows
from labs import Lab, lab

TWO_RACKS = CASES / "modes" / "two-racks.toml"
FIRST_PORT = 5201


def send(network: Lab, number: int, flow: dict[str, str], epoch: float) -> str:
    """Sends one flow at its time, and returns its row: the bytes and seconds are the receiver's."""
    time.sleep(max(0.0, epoch + float(flow["start_s"]) - time.monotonic()))
    client = ["iperf3", "--client", flow["dst"], "--port", FIRST_PORT + number, "--bytes", flow["bytes"], "--json"]
    # Consecutive even ports get a queue each at a fair port. iperf3 stops its clock when it has written the last byte,
    # so its writes and its socket's buffer are kept small.
    client += ["--cport", 40000 + 2 * number, "--length", 20000, "--window", "64K"]
    received = json.loads(measure(network.command(flow["src"], *client)).stdout)["end"]["sum_received"]
    return f"{number},{received['seconds'] * int(flow['bytes']) / received['bytes']}\n"


def main() -> None:
    flows = rows(TWO_RACKS.with_suffix(".csv"))
    with lab(TWO_RACKS, {}) as network, ThreadPoolExecutor(len(flows)) as pool:
        for number, flow in enumerate(flows):
            network.serve_iperf3(flow["dst"], FIRST_PORT + number)
        epoch = time.monotonic() + 0.1
        times = [pool.submit(send, network, number, flow, epoch) for number, flow in enumerate(flows)]
        table = "id,fct_s\n" + "".join(row.result() for row in times)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "measured.csv"
        path.write_text(table)
        print(measure([binary(), "validate", TWO_RACKS, "--measured", path]).stdout)


if __name__ == "__main__":
    main()
