"""The speed and memory of `ganalyze stalls`, against decompressing the same reports."""

import json
import operator
import os
from collections.abc import Iterator
from functools import partial

from harness import GANALYZE, ROOT, TARGET, Bench, figures_of, interleave, output_of, require
from results import MB, Row, compare, memory_rows, spread

from .analysis import seconds

TOOL = TARGET / "release/gprec-bench-stalls"


def stalls(bench: Bench) -> Iterator[Row]:
    """stalls on 1 GB of raw Intel reports against decompressing them, and its memory"""
    manifest = ROOT / "Cargo.toml"
    output_of(["cargo", "build", "--release", "--manifest-path", manifest, "-p", "gprec-bench"])
    size = bench.size(1000 * MB, 100 * MB)
    peaks = {}
    for raw in (size // 4, size):
        trace = bench.scratch / f"{raw}.gpt"
        samples = figures_of([TOOL, "write", raw, trace])["samples"]
        output, peak = bench.watch_memory([GANALYZE, "stalls", "--format", "json", trace])
        found = json.loads(output)["samples"]
        require(found == samples, f"stalls found {found} of {samples} samples")
        peaks[f"{raw // MB} MB of reports"] = peak
    require(figures_of([TOOL, "decompress", trace])["bytes"] >= size, "the floor skipped reports")
    # Writing these files back must not compete with the runs.
    os.sync()

    runs = {
        "ganalyze stalls": partial(output_of, [GANALYZE, "stalls", trace]),
        "decompression alone": partial(output_of, [TOOL, "decompress", trace]),
    }
    times = interleave(
        bench.size(11, 3), {name: partial(seconds, run) for name, run in runs.items()}
    )
    for name, taken in times.items():
        yield Row(f"{size // MB} MB of reports: {name}", spread(taken, "s"))
    ratio, text = compare(operator.truediv, *times.values())
    yield Row("time over decompression", text, "<= 2x", ratio <= 2)
    yield Row("trace", f"{trace.stat().st_size / MB:.0f} MB")
    yield from memory_rows("memory", peaks, 256)
