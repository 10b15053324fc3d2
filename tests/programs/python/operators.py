"""PyTorch programs whose kernels have known operators and lines: operators.py CASE.

Each does the work of interest between cudaProfilerStart and Stop.
"""

import collections
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
from transformer import make_step


def counts() -> None:
    """Repeats its steps under torch.profiler, and prints the kernels of each innermost operator."""
    step: Callable[[int], None] = make_step()  # type: ignore[no-untyped-call]
    with torch.cuda.profiler.profile():
        step(5)
    with torch.profiler.profile() as profile:
        step(5)
    # The profiler also gives kernels to CUPTI's own events, whose ids can be those of operators.
    operators = [
        event.name
        for event in profile.events()
        for kernel in event.kernels
        if event.name.startswith("aten::") and not kernel.name.startswith(("Memcpy", "Memset"))
    ]
    print(json.dumps(collections.Counter(operators)))


def made(tensor: Any) -> Any:
    """Prints the node that the caller's line has just made, with that line."""
    print(tensor.grad_fn.name(), sys._getframe(1).f_lineno)
    return tensor


def forward(weights: Any) -> Any:
    hidden = made(weights.sin())
    hidden = made(hidden @ weights)
    hidden = made(hidden.tanh())
    hidden = made(hidden.softmax(1))
    return made(hidden.log())


def backward() -> None:
    weights = torch.randn(64, 64, device="cuda", requires_grad=True)
    with torch.cuda.profiler.profile():
        for _ in range(3):
            forward(weights).sum().backward()
        torch.cuda.synchronize()


def graph() -> None:
    values = torch.randn(64, 64, device="cuda", requires_grad=True)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        made(made(values.sin()).tanh())
        made(values.exp())
    with torch.cuda.profiler.profile():
        for _ in range(3):
            captured.replay()
        torch.cuda.synchronize()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
