"""Starts CUDA, then loads the library that its argument names, and lists the copies of CUPTI."""

import ctypes
import sys
from pathlib import Path

driver = ctypes.CDLL("libcuda.so.1")
assert driver.cuInit(0) == 0 and driver.cuStreamSynchronize(None) == 0
ctypes.CDLL(sys.argv[1])
mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
for path in sorted(mapped):
    if "libcupti" in path:
        print("loaded", path)
