"""The package's lab, with the iperf3 servers that the scripts measure it by."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from common import as_typed  # First, because it finds the package.

# isort: split
import rackem


@dataclass(frozen=True)
class Lab:
    name: str

    def command(self, node: str, *program: object) -> list[str]:
        """The command that runs a program at a host or router."""
        return rackem.Node(self.name, node).command(program)

    def serve_iperf3(self, host: str, port: int, *options: object) -> None:
        """Starts a server that lasts as long as the lab, and waits until it listens."""
        node = rackem.Node(self.name, host)
        node.run(["iperf3", "--server", "--daemon", "--port", port, *options])
        for _ in range(500):
            if node.run(["ss", "--no-header", "-ltn", f"sport = {port}"]).stdout:
                return
            time.sleep(0.01)
        raise TimeoutError(f"iperf3 did not start at {host}")


@contextmanager
def lab(scenario: object, settings: Mapping[str, object]) -> Iterator[Lab]:
    """The network of a scenario, up for the length of a `with` block."""
    with rackem.Lab(str(scenario), set=as_typed(settings)) as network:
        yield Lab(network.name)
