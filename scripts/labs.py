"""A lab as a Python object, for scripts that build one, measure it and take it down."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from common import binary, measure, overrides, rackem


@dataclass(frozen=True)
class Lab:
    name: str

    def command(self, node: str, *program: object) -> list[str]:
        """The command that runs a program at a host or router."""
        return [str(word) for word in (binary(), "lab", "exec", self.name, node, "--", *program)]

    def serve_iperf3(self, host: str, port: int, *options: object) -> None:
        """Starts a server that lasts as long as the lab, and waits until it listens."""
        measure(self.command(host, "iperf3", "--server", "--daemon", "--port", port, *options))
        for _ in range(500):
            if measure(self.command(host, "ss", "--no-header", "-ltn", f"sport = {port}")).stdout:
                return
            time.sleep(0.01)
        raise TimeoutError(f"iperf3 did not start at {host}")


@contextmanager
def lab(scenario: object, settings: Mapping[str, object]) -> Iterator[Lab]:
    """The network of a scenario, up for the length of a `with` block."""
    name = f"script-{os.getpid()}"
    rackem("lab", "up", scenario, "--name", name, *overrides(settings))
    try:
        yield Lab(name)
    finally:
        subprocess.run([binary(), "lab", "down", name], check=True)
