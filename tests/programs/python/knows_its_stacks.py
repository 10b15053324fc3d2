"""Prints Python's own traceback beside each launch: knows_its_stacks.py SHIM_LIBRARY CASE."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import ctypes
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

gpu = ctypes.CDLL(sys.argv[1])
in_turn = threading.Lock()


def expect() -> None:
    frames = traceback.extract_stack(sys._getframe(1))
    stack = [[frame.filename, frame.lineno, frame.name] for frame in frames]
    os.write(1, f"expect {json.dumps(stack)}\n".encode())


def launch() -> int:
    with in_turn:
        gpu.gpu_launch(expect())  # type: ignore[func-returns-value]
    return 0


class Layer:
    def __init__(self) -> None:
        launch()

    def __call__(self) -> None:
        launch()

    def __del__(self) -> None:
        launch()

    @property
    def größe(self) -> int:
        return launch()


def 生成() -> Iterator[int]:
    yield launch()
    yield launch()


def delegates() -> Iterator[int]:
    yield from 生成()


@contextlib.contextmanager
def managed() -> Iterator[None]:
    launch()
    try:
        yield
    except ValueError:
        launch()


async def task(depth: int) -> None:
    await asyncio.sleep(0)
    launch()
    if depth:
        await asyncio.gather(task(depth - 1), task(depth - 1))


def recurse(depth: int) -> int:
    return recurse(depth - 1) if depth else launch()


def called_from_c() -> int:
    return launch()


def sort_in_c() -> None:
    compare = ctypes.CFUNCTYPE(ctypes.c_int)(called_from_c)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def constructs() -> None:
    layer = Layer()
    layer()
    max(
        layer.größe,
        launch(),
    )
    del layer
    list(delegates())
    sorted([launch() for _ in range(2)], key=lambda _: launch())
    with managed():
        raise ValueError
    recurse(40)
    sort_in_c()


def everything() -> None:
    """The repeats let the interpreter specialise the code."""
    atexit.register(gpu.gpu_wait)
    atexit.register(launch)
    for _ in range(20):
        constructs()
    asyncio.run(task(2))
    threads = [threading.Thread(target=constructs) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def frees_code() -> None:
    """Each piece of code gets the addresses of the one before, and differs from it in one way."""
    for turn in range(300):
        before, within = "\n" * (turn // 2 % 3), "\n" * (turn % 2 * 200)
        name = f"made{turn // 6 % 3}"
        source = f"{before}def {name}():{within}\n launch()\n{name}()"
        names: dict[str, Any] = {"launch": launch}
        exec(compile(source, f"file{turn // 18 % 2}.py", "exec"), names)
        names.clear()


def forks() -> None:
    """The child first uses the GPU under frames that it has inherited, and not on a main thread."""

    def fork() -> None:
        if os.fork() == 0:
            gpu.gpu_init()
            constructs()
            gpu.gpu_wait()
            os._exit(0)
        assert os.wait()[1] == 0

    thread = threading.Thread(target=fork)
    thread.start()
    thread.join()
    gpu.gpu_init()
    constructs()


def load_batch() -> None:
    os.read(0, 1 + bool(expect()))  # type: ignore[func-returns-value]


def starves() -> None:
    gpu.gpu_launch()
    os.write(1, f"ready {os.getpid()}\n".encode())
    load_batch()


def leaves_daemons() -> None:
    """They are still making calls when the interpreter frees their state."""

    def work() -> None:
        while True:
            gpu.gpu_launch()
            gpu.gpu_wait()
            started.set()

    started = threading.Event()
    for _ in range(4):
        threading.Thread(target=work, daemon=True).start()
    started.wait()


case: Callable[[], None] = globals()[sys.argv[2]]
if case is not forks:
    gpu.gpu_init()
case()
gpu.gpu_wait()
