"""The speed and memory of `ganalyze report`, against DuckDB on Parquet of the same events."""

import operator
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from harness import GANALYZE, ROOT, TARGET, Bench, interleave, output_of, report_of, require
from results import MB, Row, compare, memory_rows, millions, spread

GENERATOR = TARGET / "release/gprec-bench"


def report(bench: Bench) -> Iterator[Row]:
    """report on 50 M events against DuckDB, and its memory at 50 M and 500 M"""
    # Here, so that the other sections run without DuckDB.
    from .duck import QUANTILES, Duck

    manifest = ROOT / "Cargo.toml"
    output_of(["cargo", "build", "--release", "--manifest-path", manifest, "-p", "gprec-bench"])
    events = bench.size(50_000_000, 1_000_000)
    trace = generate(bench, events)
    duck = Duck(bench.scratch, [GENERATOR, events])
    duck.require_agreement(report_of(trace))
    # Writing these files back must not compete with the runs.
    os.sync()

    runs: dict[str, Callable[[], object]] = {"ganalyze report": partial(report_of, trace)}
    runs |= {f"DuckDB, {name}": partial(duck.tables, name) for name in QUANTILES}
    times = interleave(
        bench.size(5, 3), {name: partial(seconds, run) for name, run in runs.items()}
    )
    for name, samples in times.items():
        yield Row(f"{millions(events)} events: {name}", spread(samples, "s"))
    ours = times.pop("ganalyze report")
    ratio, text = compare(operator.truediv, min(times.values(), key=median), ours)
    yield Row(f"speed over the quicker of DuckDB {duck.version}", text, ">= 2x", ratio >= 2)
    yield Row("trace; Parquet", f"{trace.stat().st_size / MB:.0f} MB; {duck.bytes / MB:.0f} MB")

    peaks = {}
    for count, path in ((events, trace), (10 * events, generate(bench, 10 * events))):
        _, peaks[f"{millions(count)} events"] = bench.watch_memory([GANALYZE, "report", path])
    yield from memory_rows("memory", peaks, 256)


def generate(bench: Bench, events: int) -> Path:
    trace = bench.scratch / f"{events}.gpt"
    output_of([GENERATOR, events, "trace", trace])
    whole = report_of(trace)
    found = sum(row["calls"] for row in whole["api"]) + whole["health"]["commands_timed"]
    require(found >= events, f"the report has {found} of {events} events")
    return trace


def seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began
