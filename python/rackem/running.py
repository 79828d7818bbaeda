"""`rackem run` and `rackem compare`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from .command import Error, Scenario, call, named, options, overrides, toml
from .policies import Policy
from .results import Result, Study
from .serving import serving


def run(
    scenario: Scenario,
    *,
    mode: str | None = None,
    set: Mapping[str, object] | None = None,
    trace: bool | str = False,
    out: str | os.PathLike[str] | None = None,
    allow_exec: bool = False,
) -> Result:
    """Runs a built-in example, a file or a dict. `trace` may be an interval, and a value of `set` may be a policy."""
    result = Result(out)
    _execute("run", scenario, set or {}, {}, allow_exec, options(mode=mode, trace=trace, out=result.path))
    return result


def compare(
    scenario: Scenario,
    *,
    vary: Mapping[str, Iterable[object]] | None = None,
    seeds: int = 1,
    mode: str | None = None,
    set: Mapping[str, object] | None = None,
    metrics: Iterable[str] = (),
    keep: Iterable[str] = ("flows",),
    jobs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    allow_exec: bool = False,
) -> Study:
    """Runs every combination of `vary` and of the scenario's variants. What `out` has already is not run again."""
    study = Study(out)
    flags = options(mode=mode, seeds=seeds, jobs=jobs, out=study.path)
    flags += [f"--metric={metric}" for metric in _listed(metrics)] + [f"--keep={kind}" for kind in _listed(keep)]
    _execute("compare", scenario, set or {}, vary or {}, allow_exec, flags)
    return study


def _listed(values: Iterable[object]) -> Iterable[object]:
    return [values] if isinstance(values, str) else values


def _label(value: object) -> str:
    """Legends show a value as it is written, so a plain word goes without quotes."""
    is_word = isinstance(value, str) and re.fullmatch(r"(?!(true|false|inf|nan)$)\d*[A-Za-z][A-Za-z/_-]*", value)
    return str(value) if is_word else toml(value)


def _execute(
    command: str,
    scenario: Scenario,
    settings: Mapping[str, object],
    vary: Mapping[str, Iterable[object]],
    allow_exec: bool,
    flags: list[str],
) -> None:
    policies: dict[str, Policy] = {}

    def plain(value: object) -> object:
        if not isinstance(value, Policy):
            return value
        if not allow_exec:
            raise Error(f"{value.name} answers as a program, so pass allow_exec=True, which allows the scenario's too")
        if policies.setdefault(value.name, value) is not value:
            raise Error(f"two policies are called {value.name}; give each its own `name`")
        return value.name

    chosen = overrides({key: plain(value) for key, value in settings.items()})
    axes = [f"--vary={key}={','.join(_label(plain(it)) for it in _listed(values))}" for key, values in vary.items()]
    with named(scenario) as source, serving(policies) as defined:
        call(command, *source, *defined, *chosen, *axes, *flags, *options(allow_exec=allow_exec))
