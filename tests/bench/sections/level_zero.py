"""The time that recording adds to a Level Zero call, against a preloaded floor."""

from collections.abc import Callable, Iterator
from functools import partial

from harness import ROOT, Bench, Figures, figures_of, interleave, output_of, require
from results import Row

from .overhead import judge

FUNCTION = "zeKernelSetArgumentValue"


def level_zero(bench: Bench) -> Iterator[Row]:
    """what recording adds to zeKernelSetArgumentValue"""
    flags = ["-D_GNU_SOURCE", f"-I{ROOT}/tests/programs", "-pthread"]
    program = bench.compile("level_zero_calls", *flags, "-lze_loader")
    preload = bench.compile("level_zero_floor", *flags, "-shared", "-fPIC")
    driver = bench.compile("../../drivers/level_zero/driver", *flags, "-shared", "-fPIC")
    command = [str(program), str(bench.size(10_000_000, 500_000))]
    env = {"ZE_ENABLE_ALT_DRIVERS": str(driver)}

    def floor() -> Figures:
        figures = figures_of(command, {**env, "LD_PRELOAD": str(preload)})
        require(figures["floor_records"] == figures["calls"], "the floor missed calls")
        return figures

    def gprec() -> Figures:
        recording = bench.recording(output_of(bench.under_gprec(command), env))
        recording.require_whole(FUNCTION, recording.figures["calls"])
        return recording.figures

    runs: dict[str, Callable[[], Figures]] = {
        "bare": partial(figures_of, command, env),
        "floor": floor,
        "gprec": gprec,
    }
    yield from judge(FUNCTION, interleave(bench.size(21, 3), runs), "loop_ns", 1.5)
