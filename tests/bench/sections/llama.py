"""What recording adds to a step of Hugging Face's Llama, on a real GPU.

Two processes of one program differ by several percent, so each tool keeps several workers alive,
and they take turns. `GPREC_WORKLOADS` names the folder of `llama.py`.
"""

import operator
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from harness import GPREC, HERE, ROOT, Bench, BenchError, interleave, report_of, require, words
from results import Row, added_over_floor, compare, spread

from .cuda import PATIENCE_S, name_the_gpu

WORKER = HERE.parent / "programs/python/llama_worker.py"
WORKLOADS = Path(os.environ.get("GPREC_WORKLOADS", ROOT / "../shared/workloads"))
BARE, PROFILER = "bare", "PyTorch's profiler with stacks"
DEFAULT, NO_STACKS = "gprec", "gprec --stacks none"
WATCH = "gprec --watch"
NO_METRICS, NO_LINES = f"{WATCH} --metrics off", f"{WATCH} --stacks none"
# The steps of a turn, the workers of each tool, and the rounds. The host's speed drifts, so turns
# are short. The workers of `big` fill the GPU's memory.
MODES = {"train": (2, 5, 24), "generate": (1, 4, 16), "graph": (4, 2, 20), "big": (2, 1, 12)}
WATCH_LIMITS = {"train": 1.02, "generate": 1.02, "graph": 1.005, "big": 1.005}

Times = dict[str, list[float]]


def stacks(bench: Bench) -> Iterator[Row]:
    """what stacks add to a step of Llama; needs a GPU, PyTorch and transformers"""
    yield name_the_gpu()
    times = contest(bench, "train", [BARE, NO_STACKS, DEFAULT], PROFILER)
    for trace in traces(bench, "train", DEFAULT):
        require(len(report_of(trace)["operators"]) > 5, "a trace has no stacks")
    yield from steps("train", times)
    series = times[DEFAULT], times[NO_STACKS], times[BARE]
    ratio, text = compare(lambda ours, without, bare: 1 + (ours - without) / bare, *series)
    yield Row("train: bare, and what stacks add / bare", text, "<= 1.04x", ratio <= 1.04)
    ratio, text = compare(added_over_floor, times[DEFAULT], times[PROFILER], times[BARE])
    yield Row("train: gprec adds / the profiler adds", text, "< 0.5x", ratio < 0.5)


def watch(bench: Bench) -> Iterator[Row]:
    """what --watch and metrics add to Llama; needs a GPU, PyTorch and transformers"""
    yield name_the_gpu()
    for mode, limit in WATCH_LIMITS.items():
        times = contest(
            bench, mode, [BARE, WATCH, *[NO_METRICS, NO_LINES] * (mode == "train")], DEFAULT
        )
        yield from steps(mode, times)
        ratio, text = compare(operator.truediv, times[WATCH], times[BARE])
        yield Row(f"{mode}: {WATCH} / bare", text, f"<= {limit}x", ratio <= limit)
        if mode == "train":
            ratio, text = compare(operator.truediv, times[WATCH], times[NO_METRICS])
            yield Row("train: with metrics / without", text, "may be 1x", ratio.low <= 1)
        watched, timed = (launch_calls(traces(bench, mode, tool)[0]) for tool in (WATCH, DEFAULT))
        text = f"{watched:,}, {timed:,}"
        yield Row(f"{mode}: launches watched, and timed", text, "equal", 0 < watched == timed)


def launch_calls(trace: Path) -> int:
    """Counts a graph's launch once, since its kernels cannot be watched."""
    calls = [row for row in report_of(trace)["api"] if re.match("cu.*Launch", row["name"])]
    return sum(row["calls"] for row in calls)


def steps(mode: str, times: Times) -> Iterator[Row]:
    for tool, samples in times.items():
        yield Row(f"{mode}: {tool}", spread(samples, "ms"))


def stem_of(mode: str, tool: str) -> str:
    return f"{mode}-{''.join(filter(str.isalpha, tool))}"


def traces(bench: Bench, mode: str, tool: str) -> list[Path]:
    found = list(bench.scratch.glob(f"{stem_of(mode, tool)}-*.gpt"))
    require(bool(found), f"{tool} left no trace")
    return found


def start(stem: Path, mode: str, tool: str, stack: ExitStack) -> socket.socket:
    """Starts a worker, and returns the socket that it will connect to."""
    listener = socket.create_server(f"{stem}.sock", family=socket.AF_UNIX)
    listener.settimeout(PATIENCE_S)
    program, *options = tool.split()
    wrapper = words([GPREC, "-q", *options, "-o", f"{stem}.gpt", "--"]) * (program == "gprec")
    worker = words(["python3", WORKER, f"{stem}.sock", mode, str(tool == PROFILER)])
    log = stack.enter_context(Path(f"{stem}.log").open("w"))
    env = {**os.environ, "PYTHONPATH": str(WORKLOADS), "OMP_NUM_THREADS": "1"}
    stack.enter_context(subprocess.Popen([*wrapper, *worker], stdout=log, stderr=log, env=env))
    # It closes before the worker is waited for, so that one which was never accepted ends.
    return stack.enter_context(listener)


def turn(line: Connection, count: int) -> float:
    """Returns the median milliseconds of a step, once the worker is idle again."""
    line.send(count)
    step_ms: float = line.recv()
    line.recv()
    return step_ms


def contest(bench: Bench, mode: str, tools: list[str], costly: str) -> Times:
    """One worker is enough to show the cost of the `costly` tool."""
    require((WORKLOADS / "llama.py").exists(), "no llama.py: set GPREC_WORKLOADS to its folder")
    count, copies, rounds = MODES[mode]
    workers = [*((tool, copy) for tool in tools for copy in range(copies)), (costly, 0)]
    times: Times = {tool: [] for tool, _ in workers}
    with ExitStack() as stack:
        try:
            listeners = [
                start(bench.scratch / f"{stem_of(mode, tool)}-{copy}", mode, tool, stack)
                for tool, copy in workers
            ]
            accepted = (Connection(listener.accept()[0].detach()) for listener in listeners)
            lines = [stack.enter_context(line) for line in accepted]
            runs = {str(index): partial(turn, line, count) for index, line in enumerate(lines)}
            turns = interleave(bench.size(rounds, 4), runs).values()
            for (tool, _), samples in zip(workers, turns, strict=True):
                times[tool] += samples * (copies if tool == costly else 1)
            for line in lines:
                line.send(None)
        except (EOFError, OSError) as error:
            logs = "".join(log.read_text()[-500:] for log in bench.scratch.glob("*.log"))
            raise BenchError(f"a worker failed ({error!r}): {logs}") from error
    return times
