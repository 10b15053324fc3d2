"""How often `ganalyze diff --fail-above 10` is right about real runs on PoCL."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import GANALYZE, Bench, output_of, require, words
from results import Row

STEPS = 100_000


def diff(bench: Bench) -> Iterator[Row]:
    """diff's false alarms on identical runs, and its catches of a kernel made 30% slower"""
    program, pairs = bench.program("steps"), bench.size(20, 3)

    def record(name: str, steps: int) -> Path:
        output_of(bench.under_gprec([program, steps]))
        return bench.trace.replace(bench.scratch / name)

    false_alarms = catches = 0
    for _ in range(pairs):
        base = record("base.gpt", STEPS)
        false_alarms += fails(base, record("same.gpt", STEPS))
        catches += fails(base, record("slower.gpt", STEPS * 13 // 10))
    yield Row("alarms on identical runs", f"{false_alarms} of {pairs}", "<= 1", false_alarms <= 1)
    yield Row("alarms on 30% more work", f"{catches} of {pairs}", str(pairs), catches == pairs)


def fails(base: Path, new: Path) -> bool:
    command = words([GANALYZE, "diff", base, new, "--fail-above", 10])
    done = subprocess.run(command, capture_output=True, text=True)
    require(done.returncode in (0, 1), f"diff ended with status {done.returncode}: {done.stderr}")
    return done.returncode == 1
