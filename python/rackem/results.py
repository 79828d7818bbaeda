"""Result folders, with their tables as DataFrames."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .command import Error, call, options

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Figure:
    """A plot, which shows in Jupyter."""

    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".svg":
            raise Error(f"{path}: a figure is SVG, so its name must end in .svg")
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


class Folder:
    """Without a path it is a temporary folder, which lasts as long as the object."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is None:
            parent = tempfile.mkdtemp(prefix="rackem-")
            weakref.finalize(self, shutil.rmtree, parent, ignore_errors=True)
            path = Path(parent) / "results"
        self.path = Path(path).absolute()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def __getattr__(self, name: str) -> DataFrame:
        """The table NAME.csv, with `_` for `-`."""
        if name.startswith("_") or name == "path":
            raise AttributeError(name)
        table = self._table(name)
        setattr(self, name, table)
        return table

    def _table(self, name: str) -> DataFrame:
        import pandas

        files = {file.stem.replace("-", "_"): file for file in self.path.glob("*.csv")}
        if name not in files:
            raise AttributeError(f"there is no table {name!r}, only: {', '.join(sorted(files))}")
        # A workload or a host may be called NA.
        return pandas.read_csv(files[name], keep_default_na=False, na_values=[""])

    def _json(self, name: str) -> dict[str, Any]:
        contents: dict[str, Any] = json.loads((self.path / name).read_text(encoding="utf-8"))
        return contents

    def plot(
        self,
        name: str,
        *,
        percentile: float | None = None,
        bins: int | Sequence[str] | None = None,
        workload: str | None = None,
    ) -> Figure:
        """One of the report's plots. The options are those of `rackem report`, for a study's flows."""
        sizes = bins if bins is None or isinstance(bins, (int, str)) else ",".join(bins)
        drawn = call("report", str(self.path), "--json", *options(percentile=percentile, bins=sizes, workload=workload))
        plots = {Path(file).stem: Path(file) for file in json.loads(drawn)["plots"]}
        if name not in plots:
            raise Error(f"there is no plot {name!r}, only: {', '.join(plots)}")
        return Figure(plots[name].read_text(encoding="utf-8"))


class Result(Folder):
    """One run. Each of its tables is an attribute: `flows`, `links`, `trace_links` and so on."""

    @property
    def summary(self) -> dict[str, Any]:
        return self._json("summary.json")


class Study(Folder):
    """A sweep. A kept table, such as `flows`, has every run's rows, with the varied keys and the seed as columns."""

    @property
    def summary(self) -> dict[str, Any]:
        return self._json("comparison.json")

    def _table(self, name: str) -> DataFrame:
        import pandas

        summary, tables = self.summary, []
        for row in summary["rows"]:
            varied = dict(zip(summary["keys"], map(_value, row["values"])))
            for run, folder in zip(row["runs"], row.get("folders", [])):
                table = getattr(Result(self.path / folder), name, None)
                if table is not None:
                    tables.append(table.assign(**varied, seed=run["seed"]))
        return pandas.concat(tables, ignore_index=True) if tables else super()._table(name)


def _value(written: str) -> object:
    """A number as a number, and anything else as text."""
    try:
        value = json.loads(written)
    except ValueError:
        return written
    return value if isinstance(value, (int, float, str)) else written
