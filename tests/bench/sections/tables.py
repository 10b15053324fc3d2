"""The speed and memory of `ganalyze query` and of exporting tables."""

import json
import operator
import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import GANALYZE, Bench, interleave, output_of, report_of, require
from results import Row, compare, memory_rows, millions, spread

from .analysis import build_generator, generate, seconds

AGGREGATE = "SELECT name, count(*), sum(duration_ns), max(duration_ns) FROM calls {} GROUP BY name"
TOP = "SELECT name, start_ns, duration_ns FROM calls ORDER BY duration_ns DESC, start_ns LIMIT 10"


def tables(bench: Bench) -> Iterator[Row]:
    """query on 20 M events against DuckDB; memory of query and export at 2 M and 20 M"""
    build_generator()
    events = bench.size(20_000_000, 5_000_000)
    traces = {f"{millions(it)} events": generate(bench, it) for it in (events // 10, events)}
    *_, trace = traces.values()

    for form in ("csv", "arrow", "parquet"):
        peaks, folder = {}, bench.scratch / form
        for size, path in traces.items():
            began = time.perf_counter()
            _, peaks[size] = bench.watch_memory(
                [GANALYZE, "export", path, "--to", form, "-o", folder]
            )
        rate = events / 1e6 / (time.perf_counter() - began)
        written = sum(file.stat().st_size for file in folder.rglob("*.*"))
        yield Row(
            f"export to {form}", f"{rate:.1f} M events/s, {written / events:.1f} bytes an event"
        )
        yield from memory_rows(f"export to {form}, memory", peaks, 256)
        if form != "parquet":
            shutil.rmtree(folder)

    for name, sql in {"aggregate": AGGREGATE.format(""), "top 10": TOP}.items():
        peaks = {
            size: bench.watch_memory([GANALYZE, "query", path, sql])[1]
            for size, path in traces.items()
        }
        yield from memory_rows(f"{name}, memory", peaks, 256)
    os.sync()
    yield from race(bench, trace)


def race(bench: Bench, trace: Path) -> Iterator[Row]:
    # Here, so that the other sections run without DuckDB.
    import duckdb

    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.read_parquet(str(bench.scratch / "parquet/calls/*.parquet")).create_view("calls")

    def theirs(sql: str) -> list[tuple[object, ...]]:
        return database.execute(sql).fetchall()

    def ours(sql: str) -> list[tuple[object, ...]]:
        answer = json.loads(output_of([GANALYZE, "query", trace, sql, "--format", "json"]))
        return [tuple(row.values()) for row in answer["rows"]]

    middle = report_of(trace)["wall_ns"] // 2
    window = AGGREGATE.format(f"WHERE start_ns BETWEEN {middle} AND {middle + middle // 50}")
    queries = {"aggregate": AGGREGATE.format(""), "1% of the time": window, "top 10": TOP}
    for name, sql in queries.items():
        require(set(ours(sql)) == set(theirs(sql)) != set(), f"DuckDB differs in: {sql}")
        runs: dict[str, Callable[[], float]] = {
            "ganalyze query": partial(seconds, partial(ours, sql)),
            "DuckDB": partial(seconds, partial(theirs, sql)),
        }
        times = interleave(bench.size(7, 3), runs)
        for tool, samples in times.items():
            yield Row(f"{name}: {tool}", spread([1000 * it for it in samples], "ms"))
        _, ratio = compare(operator.truediv, times["DuckDB"], times["ganalyze query"])
        yield Row(f"{name}: speed over DuckDB {duckdb.__version__}", ratio)
