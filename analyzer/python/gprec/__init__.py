"""gprec traces as polars dataframes.

>>> trace = gprec.load("trace.gpt")
>>> trace.kernels.group_by("name").agg(pl.col("duration_ns").sum())
>>> trace.sql("SELECT name, count(*) AS calls FROM calls GROUP BY name")
"""

import json
import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ._ganalyze import Error, TraceWarning, ganalyze
from ._recordings import recordings

__all__ = ["Error", "Trace", "TraceWarning", "load"]


class Trace:
    """One trace, or many on one time base. Each table is read at its first use, and then kept."""

    def __init__(self, path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> None:
        # Absolute, so that they outlast a change of directory, and none reads as an option.
        self._paths = [Path(it).expanduser().absolute() for it in (path, *more)]
        self._recordings = recordings(self._paths)
        self._run("query", "SHOW TABLES")

    def __repr__(self) -> str:
        return f"gprec.load({', '.join(repr(str(path)) for path in self._paths)})"

    def sql(self, query: str) -> pl.DataFrame:
        """The answer of `ganalyze query`, which reads only what the query needs."""
        return pl.read_ipc(self._run("query", "-", "--to", "arrow", text=query))

    def report(self) -> dict[str, Any]:
        """The JSON of `ganalyze report`."""
        report: dict[str, Any] = json.loads(self._run("report", "--format", "json"))
        return report

    @cached_property
    def calls(self) -> pl.DataFrame:
        """A row for each call of an API function."""
        return self._table("calls")

    @cached_property
    def commands(self) -> pl.DataFrame:
        """A row for each piece of device work: kernels, copies, fills and maps."""
        return self._table("commands")

    @cached_property
    def kernels(self) -> pl.DataFrame:
        """The commands that are kernels, with their global and local sizes."""
        return self._table("kernels")

    @cached_property
    def ranges(self) -> pl.DataFrame:
        """A row for each range that the program named, as with NVTX."""
        return self._table("ranges")

    @cached_property
    def blocks(self) -> pl.DataFrame:
        """A row for each basic block of each kernel."""
        return self._table("blocks")

    @cached_property
    def stalls(self) -> pl.DataFrame:
        """A row for each sampled instruction and reason."""
        return self._table("stalls")

    @cached_property
    def counters(self) -> pl.DataFrame:
        """A row for each kernel and hardware counter."""
        return self._table("counters")

    @cached_property
    def devices(self) -> pl.DataFrame:
        """A row for each device of each trace."""
        return self._table("devices")

    @cached_property
    def processes(self) -> pl.DataFrame:
        """A row for each process."""
        return self._table("processes")

    @cached_property
    def anomalies(self) -> pl.DataFrame:
        """What the recorder could not do or did not believe, and damage to the files."""
        return self._table("anomalies")

    def _run(self, command: str, *arguments: str, text: str = "") -> bytes:
        # Tables are read at different times, and must all be of the same recordings.
        answer = ganalyze(command, *self._paths, *arguments, text=text)
        now = recordings(self._paths)
        for path in self._recordings.keys() | now.keys():
            if self._recordings.get(path) != now.get(path):
                raise Error(f"{path} has changed since it was loaded; call gprec.load again")
        return answer

    def _table(self, name: str) -> pl.DataFrame:
        # An export is streamed, where a query would hold the table a second time.
        with tempfile.TemporaryDirectory(prefix="gprec-") as folder:
            self._run("export", "--to", "arrow", "--tables", name, "-o", folder)
            return pl.read_ipc(Path(folder, f"{name}.arrow"))


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Trace:
    """Opens traces, or folders that hold them. Raises `Error` if one is not a trace."""
    return Trace(path, *more)
