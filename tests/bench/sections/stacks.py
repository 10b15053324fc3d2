"""What the host's stacks add to a recording, against `--stacks none`."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from unittest.mock import patch

from harness import GANALYZE, Bench, Command, Recording, interleave, output_of, require
from results import Row, difference, memory_rows

from .footprint import ENQUEUE, peak_bytes


def stacks(bench: Bench) -> Iterator[Row]:
    """the time, bytes and memory that stacks add to a launch, and to other calls"""
    launches: Command = [bench.program("launches"), bench.size(100_000, 20_000)]
    # On this device no thread of the driver's competes with the loop, so less is lost in the noise.
    with patch.dict(os.environ, POCL_DEVICES="basic"):
        yield from judge(bench, "a launch", launches, ENQUEUE, "launches", (150, 2))
    # The limits are the noise: these calls run the same instructions either way.
    calls: Command = [bench.program("calls"), bench.size(10_000_000, 500_000), 1, 0]
    yield from judge(bench, "a plain call", calls, "clSetKernelArg", "calls", (1, 0.05))
    yield from judge_memory(bench, "launches", "one stack", bench.size(100_000, 5_000), 64)
    yield from judge_memory(bench, "unlike", "no two stacks alike", bench.size(200_000, 5_000), 256)


def judge(
    bench: Bench,
    what: str,
    command: Command,
    function: str,
    count: str,
    limits: tuple[float, float],
) -> Iterator[Row]:
    def record(which: str) -> Recording:
        recording = bench.recording(output_of(bench.under_gprec(command, "--stacks", which)))
        recording.require_whole(function, recording.figures[count])
        if which == "all" and function == ENQUEUE:
            require_stacks(bench, recording.figures[count])
        return recording

    runs = interleave(
        bench.size(41, 3), {which: partial(record, which) for which in ("all", "none")}
    )
    costs: dict[str, Callable[[Recording], float]] = {
        "ns": lambda run: run.figures["loop_ns"] / run.figures["loops"],
        "bytes": lambda run: run.trace_bytes / run.figures[count],
    }
    for (unit, cost), limit in zip(costs.items(), limits, strict=True):
        added, text = difference([*map(cost, runs["all"])], [*map(cost, runs["none"])], unit)
        yield Row(f"{what}: stacks add", text, f"<= {limit} {unit}", added <= limit)


def judge_memory(bench: Bench, name: str, what: str, fewer: int, limit_mb: int) -> Iterator[Row]:
    agent, collector = peak_bytes(bench, name, fewer)
    for who, peaks, limit in (("agent", agent, 64), ("collector", collector, limit_mb)):
        *sizes, growth = memory_rows(f"{what}: {who}", peaks, limit)
        # With stacks that all differ, the caches are still filling in the smaller run.
        yield from [*sizes, growth] if name == "launches" else sizes


def require_stacks(bench: Bench, launches: int) -> None:
    """A recorder that took no stacks would look cheap."""
    query = "select count(*) as calls from call_stacks"
    answer = output_of([GANALYZE, "query", bench.trace, query, "--format", "csv"])
    require(int(answer.split()[-1]) >= launches, "some launches have no stack")
