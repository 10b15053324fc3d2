"""Launches `halve` through SYCL on a queue with the properties given, dropping most events."""

import sys
from pathlib import Path

import dpctl
import dpctl.memory
import dpctl.program

LAUNCHES = 200

queue = dpctl.SyclQueue("level_zero:gpu", property=tuple(sys.argv[1:]))
program = dpctl.program.create_program_from_spirv(queue, Path("halve.spv").read_bytes())
kernel = program.get_sycl_kernel("halve")
steps = dpctl.memory.MemoryUSMShared(4, queue=queue)
for _ in range(LAUNCHES):
    event = queue.submit_async(kernel, [steps], [64], [8])
event.wait()
if "enable_profiling" in sys.argv:
    print("last_ns", event.profiling_info_end - event.profiling_info_start)
queue.wait()
print("launches", LAUNCHES)
