"""Answers for policy objects while the command runs."""

from __future__ import annotations

import copy
import json
import socketserver
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .command import Error, overrides
from .policies import Policy

RELAY = Path(__file__).with_name("relay.py")


@contextmanager
def serving(policies: Mapping[str, Policy]) -> Iterator[list[str]]:
    """The arguments that define each policy under its name. What a policy raises is raised here."""
    raised: list[Exception] = []

    class Conversation(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            try:
                for message in map(json.loads, self.rfile):
                    if message["type"] == "start":
                        policy = copy.deepcopy(policies[message["settings"]["name"]])
                        policy._begin(message)
                    answer = {"protocol": 1} if message["type"] == "start" else policy.answer(message)
                    self.wfile.write(json.dumps({"id": message["id"], **answer}).encode() + b"\n")
            except Exception as error:
                raised.append(error)

    if not policies:
        yield []
        return
    # Only this user may enter the folder, and so reach the socket.
    with tempfile.TemporaryDirectory(prefix="rackem-") as folder:
        command = [sys.executable, "-IS", str(RELAY), f"{folder}/policies"]
        with socketserver.ThreadingUnixStreamServer(command[-1], Conversation) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield overrides(
                    {f"policy.{name}": {"command": command, "settings": {"name": name}} for name in policies}
                )
            except Error:
                if raised:
                    raise raised[0] from None
                raise
            finally:
                server.shutdown()
