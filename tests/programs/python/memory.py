"""Jobs whose figures PyTorch and nvidia-smi know too: memory.py peak|leak|sensors."""

import subprocess
import sys
import time

import torch
from transformer import make_step


def peak():
    step = make_step()
    large = torch.empty(3 << 30, dtype=torch.uint8, device="cuda")
    del large
    torch.cuda.empty_cache()
    step(3)
    print("peak", torch.cuda.max_memory_reserved())
    print("end", torch.cuda.memory_reserved())


def leak():
    """Keeps each step's loss, and with it the step's activations, until the device is full."""
    model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.GELU()).cuda()
    batch = torch.randn(65536, 4096, device="cuda")
    losses = []
    try:
        while True:
            losses.append(model(batch).square().mean())
            losses[-1].item()
    finally:
        print("steps", len(losses))
        print("end", torch.cuda.memory_reserved())


def sensors():
    """Multiplies matrices for three seconds, and asks nvidia-smi in the last of them."""
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    keys = ["power.draw.instant", "power.limit", "clocks.max.sm", "temperature.gpu", "memory.used"]
    uuid = f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    query = ["nvidia-smi", "-i", uuid, "--format=csv,noheader,nounits"]
    query.append("--query-gpu=" + ",".join(keys))
    began, asking = time.time(), None
    while time.time() < began + 3 or asking.poll() is None:
        for _ in range(20):
            matrix @ matrix
        torch.cuda.synchronize()
        if asking is None and time.time() > began + 2:
            asking = subprocess.Popen(query, stdout=subprocess.PIPE, text=True)
    for key, value in zip(keys, asking.stdout.read().split(","), strict=True):
        print(key, round(float(value)))


{"peak": peak, "leak": leak, "sensors": sensors}[sys.argv[1]]()
