"""Launches a CuPy kernel 25 times."""

import cupy

bump = cupy.RawKernel('extern "C" __global__ void bump(int *it) { atomicAdd(it, 1); }', "bump")
counter = cupy.zeros(1, dtype=cupy.int32)
for _ in range(25):
    bump((1,), (1,), (counter,))
print("counter", counter.get()[0])
