"""Runs a kernel on unified shared memory, through dpctl and the SYCL runtime."""

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

SOURCE = "kernel void count_up(global uchar *bytes) { bytes[get_global_id(0)] += 1; }"

queue = dpctl.SyclQueue("opencl:cpu")
kernel = dpctl.program.create_program_from_source(queue, SOURCE).get_sycl_kernel("count_up")
memory = dpctl.memory.MemoryUSMDevice(64, queue=queue)
memory.copy_from_host(np.arange(64, dtype=np.uint8))
for _ in range(7):
    queue.submit(kernel, [memory], [64])

result = memory.copy_to_host()
assert (result == np.arange(64) + 7).all()
print("sum", result.sum())
