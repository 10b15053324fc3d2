"""`ganalyze import` against Python's `json.load`, and how its cost grows with a file."""

import operator
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import GANALYZE, Bench, Command, interleave, output_of, report_of, require
from results import MB, Row, compare, spread

from .analysis import seconds
from .foreign_files import KERNEL_US, WRITERS, Job
from .pytorch_model import Run

# Only the load is timed: not the interpreter's start, nor the freeing of what it built.
LOAD = """
import gzip, json, os, sys, time
began = time.perf_counter()
loaded = json.load((gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1]))
print(time.perf_counter() - began, flush=True)
os._exit(0)
"""


def load_seconds(source: Path) -> float:
    return float(output_of([sys.executable, "-c", LOAD, source]))


def importing(bench: Bench, source: Path) -> Command:
    return [GANALYZE, "import", "--python-frames", source, "-o", bench.trace]


def speed(bench: Bench, what: str, source: Path) -> Iterator[Row]:
    runs = {
        "json.load": partial(load_seconds, source),
        "ganalyze import": partial(seconds, partial(output_of, importing(bench, source))),
    }
    times = interleave(bench.size(5, 3), runs)
    for name, taken in times.items():
        yield Row(f"{what}: {name}", spread(taken, "s"))
    ratio, text = compare(operator.truediv, *times.values())
    yield Row(f"{what}: speed over json.load", text, ">= 3x", ratio >= 3)


def kineto(bench: Bench) -> Iterator[Row]:
    """import of 100 MB from PyTorch's profiler against json.load, its memory and its result"""
    size, source = bench.size(100 * MB, 20 * MB), bench.scratch / "kineto.json"
    for stacks in (True, False):
        what = f"{size // MB} MB {'with' if stacks else 'without'} stacks"
        run = Run(stacks)
        run.write(source, size)
        _, peak = bench.watch_memory(importing(bench, source))
        kernels = report_of(bench.trace)["kernels"]
        found = [sum(row[key] for row in kernels) for key in ("calls", "total_ns")]
        require(found == [run.kernels, run.kernel_ns], f"the import has {found} launches and ns")
        shrinkage = source.stat().st_size / bench.trace.stat().st_size

        yield from speed(bench, what, source)
        yield Row(f"{what}: memory", f"{peak / MB:.1f} MB", "< 256 MB", peak < 256 * MB)
        yield Row(f"{what}: JSON over trace", f"{shrinkage:.1f}x", ">= 30x", shrinkage >= 30)
        if stacks:
            output_of(["gzip", "--keep", "--force", source])
            yield from speed(bench, f"{what}, gzip", source.with_suffix(".json.gz"))


def growth(bench: Bench, what: str, small: Command, large: Command) -> Iterator[Row]:
    """Judges a command on ten times the input. Sorting and caches cost a little more than that."""
    runs = {"small": small, "large": large}
    timed = {name: partial(seconds, partial(output_of, run)) for name, run in runs.items()}
    times = interleave(bench.size(5, 3), timed)
    ratio, text = compare(operator.truediv, times["large"], times["small"])
    yield Row(f"{what}: time", f"{spread(times['large'], 's')}; {text}", "<= 13x", ratio <= 13)
    least, most = (bench.watch_memory(run)[1] for run in runs.values())
    text = f"{most / MB:.0f} MB; {most / least:.1f}x"
    yield Row(f"{what}: memory", text, "<= 11x", most <= 11 * least)


def write(bench: Bench, tool: str, job: Job) -> Path:
    """Writes a job's file, and requires that its report has every kernel and rank."""
    path = bench.scratch / f"{tool}-{job.ranks}-{job.launches}"
    WRITERS[tool](path, job)
    report, launches = report_of(path), job.ranks * job.launches
    found = [sum(row[key] for row in report["kernels"]) for key in ("calls", "total_ns")]
    require(found == [launches, launches * KERNEL_US * 1000], f"{path} gives {found}")
    require(job.ranks == 1 or len(report["ranks"]) == job.ranks, f"{path} lacks ranks")
    return path


def importers(bench: Bench) -> Iterator[Row]:
    """each importer's time and memory at ten times the size, and one file with 1,000 ranks"""
    launches = bench.size(800_000, 50_000)
    for tool in WRITERS:
        files = [write(bench, tool, Job(count)) for count in (launches // 10, launches)]
        commands = (importing(bench, file) for file in files)
        yield from growth(bench, f"import of {launches:,} launches from {tool}", *commands)
        for path in [*files, *bench.scratch.glob("trace.gpt*")]:
            path.unlink()

    ranks, each = 1000, bench.size(1000, 100)
    files = [write(bench, "nsys", Job(each, count)) for count in (ranks // 10, ranks)]
    for command in ("report", "log"):
        runs: list[Command] = [[GANALYZE, command, file, "-o", os.devnull] for file in files]
        yield from growth(bench, f"{command} of one export with {ranks:,} ranks", *runs)
