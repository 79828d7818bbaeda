"""What the benchmark and experiment scripts share: finding rackem, running it, and printing tables."""

from __future__ import annotations

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests" / "cases"
RELEASE_BUILD = ROOT / "target" / "release" / "rackem"

# The scripts use this checkout's package and build, so nothing need be installed.
sys.path.insert(0, str(ROOT / "python"))
if RELEASE_BUILD.is_file():
    os.environ.setdefault("RACKEM", str(RELEASE_BUILD))

from rackem import command as calling  # noqa: E402


def binary() -> Path:
    """The program under test: $RACKEM, or the release build of this checkout, or the one that is installed."""
    try:
        return Path(calling.binary()).resolve(strict=True)
    except (calling.Error, OSError) as error:
        sys.exit(f"{error}; `cargo build --release` makes the program")


def data(name: str) -> Path:
    """A file of the public data, which docs/measurements.md lists."""
    path = Path(os.environ.get("RACKEM_DATA", "")) / name
    if "RACKEM_DATA" not in os.environ or not path.exists():
        sys.exit(f"set RACKEM_DATA to a folder that holds {name}; docs/measurements.md says where to get it")
    return path.resolve()


def as_typed(settings: Mapping[str, object]) -> dict[str, object]:
    """These scenario keys, with text taken as it would be on the command line."""
    return {key: calling.Verbatim(value) if isinstance(value, str) else value for key, value in settings.items()}


def overrides(settings: Mapping[str, object]) -> list[str]:
    """`--set` arguments for these scenario keys."""
    return calling.overrides(as_typed(settings))


@dataclass(frozen=True)
class Measured:
    """What one process printed, and what it cost."""

    stdout: str
    wall_s: float
    cpu_s: float
    peak_mb: float

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def measure(command: Sequence[object]) -> Measured:
    """Runs a command to its end, and exits if it fails."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as stdout:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"failed with status {process.returncode}: {' '.join(words)}")
        stdout.seek(0)
        return Measured(stdout.read(), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def rackem(*arguments: object) -> Measured:
    """Runs rackem with `--json`."""
    return measure([binary(), *arguments, "--json"])


def seeded(scenario: object, settings: Mapping[str, object], seeds: int) -> list[Any]:
    """The summary of a run with each seed."""
    return list(rackem("compare", scenario, *overrides(settings), "--seeds", seeds).json["rows"][0]["runs"])


def ratios(values: Iterable[float], baselines: Iterable[float]) -> list[float]:
    return [value / baseline for value, baseline in zip(values, baselines, strict=True)]


def spread(values: Sequence[float], form: str) -> str:
    """The median, and in brackets the least and the greatest unless they look the same. `form` is a format spec."""
    median, least, most = (format(pick(values), form) for pick in (statistics.median, min, max))
    return median if least == most else f"{median} ({least} to {most})"


def rows(path: Path) -> list[dict[str, str]]:
    """The rows of a result file."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def print_table(header: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in body:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()
