"""How often `ganalyze diff --fail-above` is right about real runs on PoCL."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import GANALYZE, Bench, output_of, require, words
from results import Row

TURNS = 400_000
"""A step's work, which takes about a millisecond."""


def diff(bench: Bench) -> Iterator[Row]:
    """diff's false alarms on identical runs, and its catches of a step that is 10% slower"""
    program, pairs = bench.program("steps"), bench.size(100, 3)
    half = TURNS // 2
    # Each has the program's arguments as they are, and with a tenth more work in a step.
    cases: dict[str, tuple[list[int | str], list[int | str]]] = {
        "kernels": ([TURNS, 0], [TURNS * 11 // 10, 0]),
        "host and kernels": ([half, half], [half, half + TURNS // 10]),
    }

    def record(name: str, arguments: list[int | str]) -> Path:
        output_of(bench.under_gprec([program, *arguments]))
        return bench.trace.replace(bench.scratch / name)

    def count(usual: list[int | str], slower: list[int | str], limit: int) -> tuple[int, int]:
        false_alarms = catches = 0
        record("warm-up.gpt", usual)
        for _ in range(pairs):
            base = record("base.gpt", usual)
            false_alarms += fails(base, record("same.gpt", usual), limit)
            catches += fails(base, record("slower.gpt", slower), limit)
        return false_alarms, catches

    def rows(name: str, change: str, false_alarms: int, catches: int) -> Iterator[Row]:
        least = pairs * 9 // 10
        yield Row(
            f"{name}: identical runs", f"{false_alarms} of {pairs}", "<= 2", false_alarms <= 2
        )
        yield Row(f"{name}: {change}", f"{catches} of {pairs}", f">= {least}", catches >= least)

    for name, (usual, slower) in cases.items():
        yield from rows(name, "10% slower", *count(usual, slower, 5))
    yield from rows(
        "no steps", "50% slower", *count([TURNS, 0, "once"], [TURNS * 15 // 10, 0, "once"], 10)
    )


def fails(base: Path, new: Path, limit: int) -> bool:
    command = words([GANALYZE, "diff", base, new, "--fail-above", limit])
    done = subprocess.run(command, capture_output=True, text=True)
    require(done.returncode in (0, 1), f"diff ended with status {done.returncode}: {done.stderr}")
    return done.returncode == 1
