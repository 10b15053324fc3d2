"""Launches a Triton kernel 10 times, then 3 times in a CUDA graph that runs 4 times. With an
argument, Triton's own profiler then sees it run once more."""

import sys

import torch
import triton
import triton.language as tl
import triton.profiler as proton


@triton.jit
def triton_bump(counter):
    tl.atomic_add(counter, 1)


counter = torch.zeros(1, dtype=torch.int32, device="cuda")
for _ in range(10):
    triton_bump[(1,)](counter, num_warps=1)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(3):
        triton_bump[(1,)](counter, num_warps=1)
for _ in range(4):
    graph.replay()
print("counter", counter.item())
if sys.argv[1:]:
    proton.start(sys.argv[1])
    triton_bump[(1,)](counter, num_warps=1)
    torch.cuda.synchronize()
    proton.finalize()
