"""One contestant of the CUDA benchmark: it keeps its tool on, and works when it is told to.

Arguments: the tool, the benchmark's socket and the library that holds the launch loop.
"""

import contextlib
import ctypes
import os
import sys
import time
from multiprocessing.connection import Client

import torch
import transformer

tool, address, library = sys.argv[1:]
cores = os.sched_getaffinity(0)
work = {"step": transformer.make_step(), "launch": ctypes.CDLL(library).launch}
if tool == "Proton":
    import triton.profiler

    triton.profiler.start(address.removesuffix(".sock"))
with Client(address) as benchmark:
    while order := benchmark.recv():
        what, count = order
        # Kineto keeps all in memory, so it starts and stops around each turn, off the clock.
        with transformer.profiler() if tool == "Kineto" else contextlib.nullcontext() as profile:
            work[what](count // 8)
            # The loop has one thread, which runs on the same core for every tool.
            os.sched_setaffinity(0, {max(cores)} if what == "launch" else cores)
            whole = torch.cuda.nvtx.range_start(what)
            began = time.perf_counter_ns()
            work[what](count)
            elapsed = time.perf_counter_ns() - began
            torch.cuda.nvtx.range_end(whole)
            os.sched_setaffinity(0, cores)
        seen = transformer.kernels_of(profile) if profile and what == "step" else []
        benchmark.send((elapsed, len(seen), sum(length for _, length in seen)))
if tool == "Proton":
    triton.profiler.finalize()
