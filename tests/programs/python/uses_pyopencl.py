"""Runs a kernel of its own and one that pyopencl generates, and checks both against NumPy."""

import numpy as np
import pyopencl as cl
import pyopencl.array

STEPS = 25
SOURCE = """
kernel void collatz_step(global long *numbers) {
    long n = numbers[get_global_id(0)];
    numbers[get_global_id(0)] = n % 2 ? 3 * n + 1 : n / 2;
}
"""

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
expected = np.arange(1, 513, dtype=np.int64)
numbers = cl.array.to_device(queue, expected)
step = cl.Program(context, SOURCE).build().collatz_step
for _ in range(STEPS):
    step(queue, numbers.shape, None, numbers.data)
    expected = np.where(expected % 2, 3 * expected + 1, expected // 2)

assert ((2 * numbers).get() == 2 * expected).all()
print("launches", STEPS)
print("sum", numbers.get().sum())
