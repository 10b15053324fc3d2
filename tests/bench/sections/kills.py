"""What the trace keeps of a program that gets SIGKILL."""

import os
import random
import signal
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, calls_in, report_of, require, words
from results import Row

COUNTED = ["clSetKernelArg", "clEnqueueNDRangeKernel", "clFinish"]
COUNTS = struct.Struct(f"{1 + len(COUNTED)}Q")
"""The file of programs/victim.c: its pid, then a count for each of those functions."""


def kills(bench: Bench) -> Iterator[Row]:
    """returned calls lost in 100 runs killed at random moments"""
    program, rng, runs = bench.program("victim"), random.Random(0), bench.size(100, 5)
    returned = lost = invented = 0
    for _ in range(runs):
        # Evenly over the orders of magnitude, from the first calls to many chunks later.
        counts = kill_once(bench, program, delay=10 ** rng.uniform(-4, 0))
        report = report_of(bench.trace)
        require(report["health"]["signal"] == signal.SIGKILL, f"no kill in {report['health']}")
        surplus = [calls_in(report, name) - count for name, count in counts.items()]
        returned += sum(counts.values())
        lost -= sum(each for each in surplus if each < 0)
        # The kill can fall between one call and its count.
        invented += max(0, sum(each for each in surplus if each > 0) - 1)
    yield Row(f"returned calls lost in {runs} kills", f"{lost:,} of {returned:,}", "0", lost == 0)
    yield Row("calls that were never made", f"{invented:,}", "0", invented == 0)
    yield unwaited(bench)
    yield both_killed(bench, program, "a busy program", 0)
    yield both_killed(bench, program, "a quiet program", 10_000)


def unwaited(bench: Bench) -> Row:
    """Kills a program 200 ms after it has seen its commands end, without a wait."""
    program, runs = bench.program("unwaited"), bench.size(20, 3)
    submitted = timed = 0
    for run in range(runs):
        command = words(bench.under_gprec([program, 200, 7 * run]))
        subprocess.run(command, check=False, capture_output=True)
        health = report_of(bench.trace)["health"]
        require(health["signal"] == signal.SIGKILL, f"no kill in {health}")
        submitted += health["commands_submitted"]
        timed += health["commands_timed"]
    label = f"unwaited commands timed, killed 200 ms after their end, in {runs} runs"
    return Row(label, f"{timed:,} of {submitted:,}", "all", 0 < timed == submitted)


def both_killed(bench: Bench, program: Path, what: str, pause_us: int) -> Row:
    """Kills gprec with the program, and finds how long ago the trace's last call was made."""
    rng, runs, worst = random.Random(0), bench.size(10, 2), 0.0
    file = bench.scratch / "counts"
    for _ in range(runs):
        file.write_bytes(bytes(COUNTS.size))
        progress = []
        command = words(bench.under_gprec([program, file, pause_us]))
        with subprocess.Popen(command, start_new_session=True) as gprec:
            end = time.monotonic() + rng.uniform(1.5, 2.5)
            while time.monotonic() < end:
                progress.append((time.monotonic(), COUNTS.unpack(file.read_bytes())[1]))
                time.sleep(0.001)
            os.killpg(gprec.pid, signal.SIGKILL)
        kept = calls_in(report_of(bench.trace), COUNTED[0])
        worst = max(worst, end - max(when for when, count in progress if count <= kept))
    label = f"most lost of {what} when gprec is killed too, in {runs} runs"
    return Row(label, f"{worst * 1e3:.0f} ms", "<= 1 s", worst <= 1)


def kill_once(bench: Bench, program: Path, delay: float) -> dict[str, int]:
    """Kills the program `delay` seconds after its first counted call, and returns its counts."""
    file = bench.scratch / "counts"
    file.write_bytes(bytes(COUNTS.size))
    command = words(bench.under_gprec([program, file, 0]))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gprec:
        while gprec.poll() is None and not any(COUNTS.unpack(file.read_bytes())[1:]):
            time.sleep(0.0002)
        time.sleep(delay)
        if alive := gprec.poll() is None:
            os.kill(COUNTS.unpack(file.read_bytes())[0], signal.SIGKILL)
        errors = gprec.communicate()[1]
    require(alive, f"the program ended before it was killed: {errors}")
    return dict(zip(COUNTED, COUNTS.unpack(file.read_bytes())[1:], strict=True))
