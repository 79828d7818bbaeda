"""Finding the command, writing its arguments, and calling it."""

from __future__ import annotations

import functools
import json
import numbers
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Union

Scenario = Union[str, "os.PathLike[str]", Mapping[str, Any]]


class Error(Exception):
    """The command refused its input or failed. The text is the command's own."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def binary() -> str:
    """The command: `$RACKEM`, or the one that came with this package, or the one on the PATH."""
    found = os.environ.get("RACKEM") or _installed() or shutil.which("rackem")
    if not found:
        raise Error("the rackem command was not found; install the package with pip, or set RACKEM to the command")
    return found


@functools.cache
def _installed() -> str | None:
    try:
        files = metadata.files("rackem") or []
    except metadata.PackageNotFoundError:
        return None
    return next((os.path.normpath(str(file.locate())) for file in files if file.name == "rackem"), None)


class Verbatim(str):
    """A value as it would be typed after `--set KEY=`, where text needs no quotes."""


def toml(value: object) -> str:
    """A value on one line of TOML."""
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, (str, os.PathLike)):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{toml(str(key))} = {toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, Iterable):
        return "[" + ", ".join(map(toml, value)) + "]"
    raise Error(f"a scenario cannot hold {value!r}; use text, a number, a boolean, a list or a dict")


def overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"--set={key}={toml(value)}" for key, value in settings.items()]


def options(**values: object) -> list[str]:
    """`--name=value` for each value, `--name` for True, and nothing for None or False."""
    given = ((name.replace("_", "-"), value) for name, value in values.items())
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in given
        if value is not None and value is not False
    ]


@contextmanager
def named(scenario: Scenario) -> Iterator[list[str]]:
    """A scenario's arguments. A dict's keys override an empty file, so its paths count from the working folder."""
    if not isinstance(scenario, Mapping):
        yield [os.fspath(scenario)]
        return
    with tempfile.TemporaryDirectory(prefix="rackem-") as folder:
        empty = Path(folder) / "scenario.toml"
        empty.touch()
        yield [str(empty), *overrides(scenario)]


def call(*arguments: str) -> str:
    """What the command prints. Its warnings go to stderr, and Ctrl-C lets it clean up before it is raised."""
    with subprocess.Popen(
        [binary(), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        # A terminal's Ctrl-C would reach it a second time, which ends it at once. A notebook's would not reach it.
        start_new_session=True,
    ) as process:
        try:
            printed, said = process.communicate()
        except BaseException:
            process.send_signal(signal.SIGINT)
            try:
                process.communicate()
            finally:
                process.kill()
            raise
    if process.returncode:
        raise failure(said, process.returncode)
    sys.stderr.write(said)
    return printed


def failure(said: str, status: int) -> Error:
    return Error(said.strip().removeprefix("error: ") or f"rackem ended with status {status}", status)
