#!/usr/bin/env python3
"""The capture reader: its flows against tshark's conversations, its speed, and real programs in a lab."""

from __future__ import annotations

import argparse
import json
import struct
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import binary, measure, print_table, rackem, rows
from labs import lab

Flow = tuple[str, str, int]
FIELDS = ["tcp.stream", "ip.src", "ip.dst", "ipv6.src", "ipv6.dst", "tcp.srcport", "tcp.seq", "tcp.len", "tcp.flags"]
SYN, RESET = 0x02, 0x04


def conversations(capture: Path) -> Counter[Flow]:
    """The addresses of each direction of each of tshark's TCP streams that has data, and the bytes that it spans."""
    command = ["tshark", "-r", capture, "-n", "-Y", "tcp.len > 0 && !icmp && !icmpv6", "-T", "fields"]
    command += ["-E", "occurrence=f", "-o", "tcp.desegment_tcp_streams:FALSE", *(f"-e{field}" for field in FIELDS)]
    spans: dict[tuple[str, str, str, str], tuple[int, int]] = {}
    for line in subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout.splitlines():
        stream, src, dst, src6, dst6, port, sequence, length, flags = line.split("\t")
        if not int(flags, 16) & RESET:
            start = (int(sequence) + 2**31) % 2**32 - 2**31 + (1 if int(flags, 16) & SYN else 0)
            key = (stream, port, src or src6, dst or dst6)
            low, high = spans.get(key, (start, start))
            spans[key] = (min(low, start), max(high, start + int(length)))
    return Counter((src, dst, high - low) for (_, _, src, dst), (low, high) in spans.items())


def scenario_for(capture: Path, addresses: list[str], folder: Path) -> Path:
    """Each address is the host of its position, and no connection is split."""
    hosts = ", ".join(f'"{address}" = "h{index}"' for index, address in enumerate(addresses))
    path = folder / "capture.toml"
    path.write_text(f"""
        mode = "flow"
        topology = {{ kind = "switch", hosts = {len(addresses) + 256}, rate = "10Gbit/s" }}
        [workload.seen]
        kind = "flows"
        format = "pcap"
        path = {json.dumps(str(capture.resolve()))}
        idle_gap = "2400h"
        addresses = {{ {hosts} }}
    """)
    return path


def agreement(capture: Path, folder: Path) -> list[object]:
    theirs = conversations(capture)
    addresses = sorted({address for src, dst, _ in theirs for address in (src, dst)})
    command = [binary(), "run", scenario_for(capture, addresses, folder), "--out", folder / "out"]
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if run.returncode != 0:
        return [capture.name, theirs.total(), run.stderr.splitlines()[0].split(": ")[-1], 0]
    named = {f"h{index}": address for index, address in enumerate(addresses)}
    flows = rows(folder / "out" / "flows.csv")
    ours = Counter((named.get(row["src"], ""), named.get(row["dst"], ""), int(row["bytes"])) for row in flows)
    return [capture.name, theirs.total(), ours.total(), (ours & theirs).total()]


def write_capture(path: Path, kept: int, segments: int) -> None:
    """A gigabyte of full segments, cut off after `kept` bytes, from 1,000 connections at once of `segments` each."""
    record, headers = struct.Struct("<4I"), struct.Struct(">12xH BxH4xBB2xII HHII BBH4x")
    with path.open("wb") as file:
        file.write(struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, kept, 1))
        for packet in range(10**9 // (record.size + kept)):
            turn, connection = divmod(packet, 1000)
            port, segment = divmod(turn, segments)
            ip = (0x45, 1500, 64, 6, 0x0A000001 + connection, 0x0A000001 + (connection + 1) % 1000)
            frame = headers.pack(0x0800, *ip, 1024 + port, 80, segment * 1460, 1, 0x50, 0x10, 65535)
            file.write(record.pack(*divmod(packet, 10**6), kept, 1514) + frame.ljust(kept, b"\0"))


def speed(folder: Path) -> Iterator[list[object]]:
    capture = folder / "large.pcap"
    for name, kept, segments in [("Whole packets", 1514, 100), ("The first 96 bytes of each", 96, 100)]:
        write_capture(capture, kept, segments)
        runs = [rackem("check", scenario_for(capture, [], folder), "--set", "topology.hosts=1000") for _ in range(3)]
        rate = capture.stat().st_size / 1e6 / min(run.wall_s for run in runs)
        yield [name, f"{runs[0].json['flows']:,}", f"{rate:,.0f}", f"{max(run.peak_mb for run in runs):.0f}"]


def real_programs(folder: Path) -> None:
    """Downloads and iperf3 in a lab, captured at the server, and given to `validate` as they are."""
    scenario, capture, report = folder / "lab.toml", folder / "lab.pcap", folder / "iperf3.json"
    scenario.write_text('topology = { kind = "switch", hosts = 4, rate = "100Mbit/s", delay = "1ms" }')
    sizes = [3_000, 30_000, 300_000, 3_000_000]
    for size in sizes:
        (folder / str(size)).write_bytes(bytes(size))
    fetch = "import sys, time, urllib.request as r\nfor url in sys.argv[1:]: r.urlopen(url).read(); time.sleep(0.1)"
    with lab(scenario, {}) as network:
        server = network.command("h0", "python3", "-m", "http.server", "--directory", folder)
        tcpdump = network.command("h0", "tcpdump", "-i", "any", "-s", 128, "--immediate-mode", "-w", "-", "tcp")
        network.serve_iperf3("h0", 5201)
        with capture.open("wb") as file:
            helpers = [
                subprocess.Popen(it, stdout=out, stderr=subprocess.DEVNULL)
                for it, out in [(server, subprocess.DEVNULL), (tcpdump, file.fileno())]
            ]
            time.sleep(1.5)
            measure(network.command("h1", "python3", "-c", fetch, *(f"http://h0:8000/{size}" for size in sizes * 5)))
            for helper in helpers:
                helper.terminate()
                helper.wait()
        report.write_text(measure(network.command("h2", "iperf3", "-c", "h0", "-t", 2, "-P", 2, "--json")).stdout)
    print_table(["Capture", "tshark's flows", "Read", "The same"], [agreement(capture, folder)])
    for measured in (capture, report):
        print(measure([binary(), "validate", scenario, "--measured", measured, "--set", "transport.fluid=tcp"]).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tshark", "speed", "lab"])
    parser.add_argument("captures", type=Path, nargs="*", help="the files to compare with tshark")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.what == "tshark":
            header = ["Capture", "tshark's flows", "Read", "The same"]
            print_table(header, (agreement(capture, folder) for capture in arguments.captures))
        elif arguments.what == "speed":
            print_table(["A capture of 1 GB", "Flows", "MB/s", "Peak memory, MB"], speed(folder))
        else:
            real_programs(folder)


if __name__ == "__main__":
    main()
