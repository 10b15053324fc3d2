"""One of several NCCL ranks on one GPU. Its arguments are ok|slow|hang RANK.

NCCL refuses two ranks on one device unless it takes them for two hosts. They then talk over
loopback. With `slow`, RANK loses 30 ms on the host in each of the 20 steps. With `hang`, RANK never
joins step 10.
"""

import faulthandler
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

rank, mode, culprit = int(os.environ["RANK"]), sys.argv[1], int(sys.argv[2])
os.environ.update(
    NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", GLOO_SOCKET_IFNAME="lo"
)
if mode != "hang":
    # A rank that hangs all the same says where, and does not hold the GPU for long.
    faulthandler.dump_traceback_later(40, exit=True)

torch.cuda.set_device(0)
dist.init_process_group("nccl")
layers = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(6)]).cuda()
model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=2)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
all_reduces = 0


def count_all_reduce(group, bucket):
    global all_reduces
    all_reduces += 1
    return allreduce_hook(group, bucket)


def load_batch(step):
    if rank == culprit and mode == "slow":
        time.sleep(0.03)
    if rank == culprit and mode == "hang" and step == 10:
        time.sleep(3600)
    return torch.randn(256, 512, device="cuda")


model.register_comm_hook(None, count_all_reduce)
for step in range(20):
    loss = model(load_batch(step)).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()
# The ranks train on different batches, so their weights agree only if every all-reduce was right.
weights = hash(tuple(layers[0].weight[0].tolist()))
os.write(1, f"all_reduces_of_{rank} {all_reduces}\nweights {weights}\n".encode())
dist.destroy_process_group()
