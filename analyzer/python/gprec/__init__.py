"""gprec traces as polars dataframes.

>>> trace = gprec.load("trace.gpt")
>>> trace.kernels.group_by("name").agg(pl.col("duration_ns").sum())
>>> trace.sql("SELECT name, count(*) AS calls FROM calls GROUP BY name")
"""

import json
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import polars as pl

from ._ganalyze import Error, TraceWarning, ganalyze
from ._recordings import are_foreign, recordings

__all__ = ["Error", "Trace", "TraceWarning", "diff", "load"]


class Trace:
    """One trace, or many on one time base. Each table is read at its first use, and then kept."""

    def __init__(self, path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> None:
        # Absolute, so that they outlast a change of directory, and none reads as an option.
        self._given = [Path(each).expanduser().absolute() for each in (path, *more)]
        self._paths = [self._import()] if are_foreign(self._given) else self._given
        self._recordings = recordings(self._paths)
        self._kept: dict[str, pl.DataFrame] = {}
        self._run("query", "SHOW TABLES")

    def __repr__(self) -> str:
        return f"gprec.load({', '.join(repr(str(path)) for path in self._given)})"

    def __getattr__(self, name: str) -> pl.DataFrame:
        """Gives each table that the traces store as an attribute, like the built-in ones."""
        if name.startswith("_") or (name not in self._kept and name not in self.tables()):
            raise AttributeError(f"a trace has no attribute or table {name!r}")
        return self.table(name)

    def tables(self) -> list[str]:
        """The names of the built-in tables, and of those that these traces store."""
        return self.sql("SHOW TABLES")["name"].to_list()

    def table(self, name: str) -> pl.DataFrame:
        """Any table, by its name."""
        if name not in self._kept:
            # An export is streamed, where a query would hold the table a second time.
            with tempfile.TemporaryDirectory(prefix="gprec-") as folder:
                self._run("export", "--to", "arrow", f"--tables={name}", "-o", folder)
                self._kept[name] = pl.read_ipc(Path(folder, f"{name}.arrow"))
        return self._kept[name]

    def sql(self, query: str) -> pl.DataFrame:
        """The answer of `ganalyze query`, which reads only what the query needs."""
        return pl.read_ipc(self._run("query", "-", "--to", "arrow", text=query))

    def report(self) -> dict[str, Any]:
        """The JSON of `ganalyze report`."""
        report: dict[str, Any] = json.loads(self._run("report", "--format", "json"))
        return report

    @property
    def calls(self) -> pl.DataFrame:
        """A row for each call of an API function."""
        return self.table("calls")

    @property
    def commands(self) -> pl.DataFrame:
        """A row for each piece of device work: kernels, copies, fills and maps."""
        return self.table("commands")

    @property
    def kernels(self) -> pl.DataFrame:
        """The commands that are kernels, with their global and local sizes."""
        return self.table("kernels")

    @property
    def ranges(self) -> pl.DataFrame:
        """A row for each range that the program named, as with NVTX."""
        return self.table("ranges")

    @property
    def steps(self) -> pl.DataFrame:
        """A row for each step of each process, with where its time went."""
        return self.table("steps")

    @property
    def allocations(self) -> pl.DataFrame:
        """A row for each allocation of device memory, with its line and its free."""
        return self.table("allocations")

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each reading of a device's power, clocks, temperature and load."""
        return self.table("metrics")

    @property
    def blocks(self) -> pl.DataFrame:
        """A row for each basic block of each kernel."""
        return self.table("blocks")

    @property
    def stalls(self) -> pl.DataFrame:
        """A row for each sampled instruction and reason."""
        return self.table("stalls")

    @property
    def counters(self) -> pl.DataFrame:
        """A row for each kernel and hardware counter."""
        return self.table("counters")

    @property
    def collectives(self) -> pl.DataFrame:
        """A row for each rank's kernel of each collective."""
        return self.table("collectives")

    @property
    def devices(self) -> pl.DataFrame:
        """A row for each device of each trace."""
        return self.table("devices")

    @property
    def processes(self) -> pl.DataFrame:
        """A row for each process."""
        return self.table("processes")

    @property
    def anomalies(self) -> pl.DataFrame:
        """What the recorder could not do or did not believe, and damage to the files."""
        return self.table("anomalies")

    def _import(self) -> Path:
        """Converts another profiler's files once, into a folder that goes with this object."""
        trace = Path(tempfile.mkdtemp(prefix="gprec-"), f"{self._given[0].name[:48]}.gpt")
        weakref.finalize(self, _remove, trace.parent, os.getpid())
        ganalyze("import", *self._given, "-o", trace)
        return trace

    def _as_one_path(self, spare: Path) -> Path:
        """`ganalyze diff` takes one path for a run, so several traces go as their saved report."""
        if len(self._paths) > 1:
            spare.write_bytes(self._run("report", "--format", "json"))
            return spare
        self._check()
        return self._paths[0]

    def _run(self, command: str, *arguments: str, text: str = "") -> bytes:
        answer = ganalyze(command, *self._paths, *arguments, text=text)
        self._check()
        return answer

    def _check(self) -> None:
        """Tables are read at different times, and must all be of the same recordings."""
        now = recordings(self._paths)
        for path in self._recordings.keys() | now.keys():
            if self._recordings.get(path) != now.get(path):
                raise Error(f"{path} has changed since it was loaded; call gprec.load again")


def _remove(folder: Path, owner: int) -> None:
    # A forked child has a copy of the object, but the folder is its parent's.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Trace:
    """Opens traces, another profiler's files, or folders of either. Raises `Error` for others."""
    return Trace(path, *more)


def diff(
    base: Trace | str | os.PathLike[str],
    new: Trace | str | os.PathLike[str],
    *,
    fail_above: float | None = None,
) -> dict[str, Any]:
    """The JSON of `ganalyze diff`. With a limit in percent, `failed` is the gate's verdict."""
    limit = [] if fail_above is None else [f"--fail-above={fail_above}"]
    with tempfile.TemporaryDirectory(prefix="gprec-") as folder:
        paths = [
            run._as_one_path(Path(folder, name))
            if isinstance(run, Trace)
            else Path(run).expanduser().absolute()
            for name, run in (("base.json", base), ("new.json", new))
        ]
        answer: dict[str, Any] = json.loads(ganalyze("diff", *paths, *limit, "--format", "json"))
    return answer
