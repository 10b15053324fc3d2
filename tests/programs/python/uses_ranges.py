"""Puts OpenCL launches in ranges of Intel's `ittapi` and NVIDIA's `nvtx`."""

import ittapi
import numpy as np
import nvtx
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
cells = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 << 12)
source = "kernel void bump(global int *cells) { cells[get_global_id(0)]++; }"
bump = cl.Program(context, source).build().bump


def run(launches):
    for _ in range(launches):
        bump(queue, (1 << 12,), None, cells)
    queue.finish()


cl.enqueue_copy(queue, cells, np.zeros(1 << 12, np.int32))
with ittapi.task("outer", domain="solver"):
    run(2)
    overlapped = ittapi.overlapped_task("overlapped", domain="solver")
    overlapped.begin()
    with ittapi.task("inner", domain="solver"):
        run(3)
run(4)
overlapped.end()
for _ in range(2):
    with overlapped, ittapi.event("sweep"):
        run(5)
    run(1)
# The second is what oneDNN makes for each of its primitives, on each thread.
with nvtx.annotate("annotated", domain="model"), ittapi.task("sum", domain="dnnl::primitive"):
    run(6)
result = np.empty(1, np.int32)
cl.enqueue_copy(queue, result, cells)
print("counter", result[0])
