"""Launches `halve` five times through SYCL. Without a GPU they never end, so it does not wait."""

import os
from pathlib import Path

import dpctl
import dpctl.memory
import dpctl.program

queue = dpctl.SyclQueue("level_zero:gpu")
program = dpctl.program.create_program_from_spirv(queue, Path("halve.spv").read_bytes())
kernel = program.get_sycl_kernel("halve")
steps = dpctl.memory.MemoryUSMShared(4, queue=queue)
events = [queue.submit_async(kernel, [steps], [64]) for _ in range(5)]
print("launches", len(events), flush=True)
os._exit(0)
