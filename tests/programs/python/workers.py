"""Runs GPU work in child processes: workers.py SHIM_LIBRARY subprocess|fork|spawn."""

import ctypes
import multiprocessing
import os
import subprocess
import sys


def work(library, launches):
    gpu = ctypes.CDLL(library)
    gpu.gpu_init()
    for _ in range(launches):
        gpu.gpu_launch()
    gpu.gpu_wait()
    os.write(1, f"launched:{os.getpid()} {launches}\n".encode())


def main(library, method):
    if method.isdigit():
        return work(library, int(method))
    if method == "subprocess":
        for launches in ("10", "20"):
            subprocess.run([sys.executable, __file__, library, launches], check=True)
    else:
        context = multiprocessing.get_context(method)
        children = [context.Process(target=work, args=(library, n)) for n in (10, 20)]
        for child in children:
            child.start()
        for child in children:
            child.join()
            assert child.exitcode == 0
    work(library, 5)


if __name__ == "__main__":
    main(*sys.argv[1:])
