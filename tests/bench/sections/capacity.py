"""Whether the collector keeps up with a busy program."""

from collections.abc import Iterator

from harness import Bench, calls_in
from results import Row, millions, number

TARGET_RATE = 5_000_000


def capacity(bench: Bench) -> Iterator[Row]:
    """records dropped at 5 M calls a second, flat out, and on 64 threads"""
    program, calls = bench.program("calls"), bench.size(32_000_000, 1_600_000)

    def run(threads: int, rate: int) -> tuple[int, float, str]:
        recording = bench.record([program, calls // threads, threads, rate])
        figures = recording.figures
        missing = figures["calls"] - calls_in(recording.report, "clSetKernelArg")
        lost = max(abs(missing), recording.report["health"]["records_dropped"])
        reached = figures["loops"] / figures["loop_ns"] * 1e9
        return lost, reached, f"{lost:,} of {millions(calls)} lost at {number(reached / 1e6)} M/s"

    # A recorder could avoid drops by slowing the program, so the rate reached counts too. The
    # pace is a little above the target, which a pace of exactly that could only approach.
    lost, reached, text = run(1, TARGET_RATE * 102 // 100)
    yield Row("one thread, paced", text, "0 at 5 M/s", lost == 0 and reached >= TARGET_RATE)
    yield Row("one thread, flat out", run(1, 0)[2])
    lost, _, text = run(64, 0)
    yield Row("64 threads, flat out", text, "0", lost == 0)
