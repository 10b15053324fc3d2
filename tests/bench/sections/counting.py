"""What counting basic blocks adds to the time of real kernels."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean, median

from harness import GANALYZE, ROOT, Bench, Command, interleave, output_of, report_of, require
from results import Row, compare, number

LIMIT = 1.5
Times = dict[tuple[str, str], float]
"""The median nanoseconds of each kernel's launches, by its name and id."""


def blocks(bench: Bench) -> Iterator[Row]:
    """what --blocks adds to the kernels of CLBlast and pyopencl"""
    launches, rounds = bench.size(9, 3), bench.size(7, 2)
    algorithms = ROOT / "tests/programs/python/pyopencl_algorithms.py"
    programs: dict[str, Command] = {
        "CLBlast": [bench.program("blas", "-l:libclblast.so.1"), launches],
        "pyopencl": [sys.executable, algorithms, 1 << 21, launches],
    }
    series: list[list[float]] = []
    for library, command in programs.items():
        modes = {"plain": False, "counted": True}
        runs = interleave(rounds, {m: partial(times, bench, command, modes[m]) for m in modes})
        for kernel in sorted(runs["plain"][0]):
            plain, counted = ([run[kernel] for run in runs[mode]] for mode in modes)
            _, text = compare(lambda after, before: after / before, counted, plain)
            series += [counted, plain]
            yield Row(f"{library} {kernel[0]}, {number(median(plain) / 1e6)} ms", text)
    kernels = len(series) // 2
    require(kernels >= 5, f"only {kernels} kernels ran")
    mean, text = compare(mean_ratio, *series)
    yield Row(f"geometric mean of {kernels} kernels", text, f"<= {LIMIT}x", mean <= LIMIT)


def mean_ratio(*medians: float) -> float:
    """The medians are each kernel's counted time and then its plain one."""
    return geometric_mean(medians[::2]) / geometric_mean(medians[1::2])


def times(bench: Bench, command: Command, counted: bool) -> Times:
    options = ["--blocks"] if counted else []
    output_of(bench.under_gprec(command, *options), {"PYOPENCL_NO_CACHE": "1"})
    kernels = report_of(bench.trace)["kernels"]
    if counted:
        # A kernel that ran unchanged would look cheap.
        counts = json.loads(output_of([GANALYZE, "blocks", "--format", "json", bench.trace]))
        found = sum(kernel["launches"] for kernel in counts["kernels"])
        launched = sum(kernel["calls"] for kernel in kernels)
        require(found == launched, f"{found} of {launched} launches were counted")
    return {(kernel["name"], kernel["kernel_id"]): kernel["p50_ns"] for kernel in kernels}
