"""One of two ranks on the CUDA test driver. Its arguments are LIBRARY ok|slow|hang STEPS LAUNCHES.

With `slow`, rank 1 loses 60 ms on the host in each step. With `hang`, it never joins the last step.
"""

import ctypes
import os
import sys
import time

gpu, mode, rank = ctypes.CDLL(sys.argv[1]), sys.argv[2], int(os.environ["RANK"])
steps, launches = map(int, sys.argv[3:])


def load_batch(step):
    if rank == 1 and mode == "slow":
        time.sleep(0.06)
    if rank == 1 and mode == "hang" and step == steps:
        print("hangs 1", flush=True)
        time.sleep(3600)


gpu.join(rank)
for step in range(1, steps + 1):
    load_batch(step)
    gpu.compute(launches)
    gpu.all_reduce(4096 + step)
