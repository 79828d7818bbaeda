"""A network of real sockets, up for the length of a `with` block."""

from __future__ import annotations

import json
import secrets
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from .command import Scenario, binary, call, failure, named, options, overrides

# The lab lasts until this command's stdin closes, which also happens if the script is killed.
HOLD = ["sh", "-c", "echo up; read line; true"]


@dataclass(frozen=True)
class Node:
    """A host or a router of a lab."""

    lab: str
    name: str

    def command(self, program: Iterable[object]) -> list[str]:
        """The command that runs a program here, for `subprocess`."""
        if isinstance(program, str):
            raise TypeError(f"a program is a list of words, such as {program.split()}")
        return [binary(), "lab", "exec", self.lab, self.name, "--", *map(str, program)]

    def run(
        self, program: Iterable[object], *, check: bool = True, timeout: float | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a program to its end. Unless `check` is off, a failure raises `Error` with what the program said."""
        done = subprocess.run(self.command(program), capture_output=True, text=True, timeout=timeout)
        if check and done.returncode:
            raise failure(done.stderr or done.stdout, done.returncode)
        return done


class Lab:
    """The network of a scenario or of a topology file. It ends with the block, and with it every program in it."""

    def __init__(self, scenario: Scenario, *, set: Mapping[str, object] | None = None, name: str | None = None) -> None:
        self.name = name or f"python-{secrets.token_hex(4)}"
        self._scenario, self._settings, self._held = scenario, set or {}, ExitStack()

    def __enter__(self) -> Lab:
        with ExitStack() as held:
            source, said = held.enter_context(named(self._scenario)), held.enter_context(tempfile.TemporaryFile("w+"))
            command = [binary(), "lab", "run", *source, *overrides(self._settings), *options(name=self.name), "--"]
            pipe = subprocess.PIPE
            holder = subprocess.Popen([*command, *HOLD], stdin=pipe, stdout=pipe, stderr=said, start_new_session=True)
            held.callback(holder.communicate)
            if b"up\n" not in (holder.stdout or []):
                status = holder.wait()
                said.seek(0)
                raise failure(said.read(), status)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def __getitem__(self, node: str) -> Node:
        return Node(self.name, node)

    def stats(self) -> Any:
        """Each link's settings and counters, as `rackem lab stats --json` gives them."""
        return json.loads(call("lab", "stats", self.name, "--json"))
