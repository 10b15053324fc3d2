"""Writes one job as each profiler would: ranks that launch the same kernels in each step."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

KERNELS_A_STEP = 20
NAMES = [f"kernel_{number}" for number in range(KERNELS_A_STEP - 1)] + ["ncclDevKernel_AllReduce"]
CALL_US, KERNEL_US, QUEUED_US = 4, 7, 5

Event = dict[str, Any]


class Launch(NamedTuple):
    id: int
    kernel: int
    call_us: int

    @property
    def start_us(self) -> int:
        return self.call_us + QUEUED_US

    @property
    def call_ns(self) -> tuple[int, int]:
        return 1000 * self.call_us, 1000 * (self.call_us + CALL_US)

    @property
    def kernel_ns(self) -> tuple[int, int]:
        return 1000 * self.start_us, 1000 * (self.start_us + KERNEL_US)


@dataclass(frozen=True)
class Job:
    """Only the formats whose files can hold several processes have more than one rank."""

    launches: int
    ranks: int = 1

    def __iter__(self) -> Iterator[Launch]:
        for number in range(self.launches):
            step, kernel = divmod(number, KERNELS_A_STEP)
            yield Launch(number + 1, kernel, 1_000_000 + 10 * number + 30 * step)


def span(name: str, pid: int, tid: float, start_us: int, length_us: int, **more: Any) -> Event:
    return {
        "ph": "X",
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start_us,
        "dur": length_us,
    } | more


def label(name: str, pid: int, tid: float = 0, /, **args: Any) -> Event:
    return {"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}


def kineto(job: Job) -> Iterator[Event]:
    for one in job:
        args = {"correlation": one.id, "device": 0, "stream": 7}
        yield span("cudaLaunchKernel", 70, 70, one.call_us, CALL_US, cat="cuda_runtime", args=args)
        yield span(NAMES[one.kernel], 0, 7, one.start_us, KERNEL_US, cat="kernel", args=args)


def jax(job: Job) -> Iterator[Event]:
    yield label("process_name", 1, name="/device:GPU:0")
    yield label("process_name", 701, name="/host:CPU")
    for one in job:
        name, args = NAMES[one.kernel], {"correlation_id": str(one.id)}
        yield span(name, 701, 70, one.call_us, CALL_US, args=args)
        yield span(name, 1, 7, one.start_us, KERNEL_US, args=args | {"name": f"jit(step)/{name}"})


def unitrace(job: Job) -> Iterator[Event]:
    for rank in range(job.ranks):
        host, device = 70 + rank, 2**32 - 1 - rank
        yield label("process_name", host, name=f"RANK {rank} HOST<node{rank}>")
        yield label("process_name", device, name=f"RANK {rank} DEVICE<node{rank}>[GPU] 0:3:0:0")
        for one in job:
            function, name = "zeCommandListAppendLaunchKernel", NAMES[one.kernel]
            call = span(function, host, host, one.call_us, CALL_US, cat="cpu_op")
            yield call
            yield call | {"ph": "s", "name": "dep", "cat": f"Flow_H2D_{one.id}", "id": one.id}
            yield span(name, device, 1, one.start_us, KERNEL_US, cat="gpu_op", args={"id": one.id})


def cliloader(job: Job) -> Iterator[Event]:
    yield label("clintercept_start_time", 70, start_time=5_000_000)
    for one in job:
        args = {"id": one.id}
        yield span("clEnqueueNDRangeKernel", 70, 70, one.call_us, CALL_US, args=args)
        yield span(NAMES[one.kernel], 70, 1.1, one.start_us, KERNEL_US, args=args)


def as_json(events: Callable[[Job], Iterator[Event]]) -> Callable[[Path, Job], None]:
    def write(path: Path, job: Job) -> None:
        with path.open("w") as file:
            file.write('{"traceEvents": [\n')
            file.writelines(json.dumps(event) + ",\n" for event in events(job))
            file.write("{}]}")

    return write


def write_tables(path: Path, tables: dict[str, Iterable[tuple[Any, ...]]]) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table}")
            places = ", ".join("?" * len(table.split(",")))
            database.executemany(f"INSERT INTO {table} VALUES ({places})", rows)


def nsys(path: Path, job: Job) -> None:
    processes = [(rank, (70 + rank) << 24) for rank in range(job.ranks)]
    kernels = "start, end, deviceId, streamId, correlationId, globalPid, demangledName"
    tables: dict[str, Iterable[tuple[Any, ...]]] = {
        "StringIds (id, value)": enumerate([*NAMES, "cudaLaunchKernel_v7000"]),
        "MPI_RANKS (rank, globalTid)": processes,
        "CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId)": (
            (*one.call_ns, pid + 1, one.id, len(NAMES)) for _, pid in processes for one in job
        ),
        f"CUPTI_ACTIVITY_KIND_KERNEL ({kernels})": (
            (*one.kernel_ns, rank, 7, one.id, pid, one.kernel)
            for rank, pid in processes
            for one in job
        ),
    }
    write_tables(path, tables)


def rocpd(path: Path, job: Job) -> None:
    kernels = "id, pid, tid, agent_id, queue_id, start, end, kernel_id, dispatch_id, event_id"
    tables: dict[str, Iterable[tuple[Any, ...]]] = {
        "rocpd_string (id, string)": enumerate(["HIP_RUNTIME_API_EXT", "hipLaunchKernel"]),
        "rocpd_info_process (id, pid)": [(70, 70)],
        "rocpd_info_thread (id, tid)": [(1, 70)],
        "rocpd_info_agent (id, type)": [(2, "GPU")],
        "rocpd_info_kernel_symbol (id, kernel_name)": enumerate(NAMES),
        "rocpd_event (id, category_id, stack_id)": ((one.id, 0, one.id) for one in job),
        "rocpd_region (id, pid, tid, start, end, name_id, event_id)": (
            (one.id, 70, 1, *one.call_ns, 1, one.id) for one in job
        ),
        f"rocpd_kernel_dispatch ({kernels})": (
            (one.id, 70, 1, 2, 1, *one.kernel_ns, one.kernel, one.id, one.id) for one in job
        ),
    }
    write_tables(path, tables)


def rocprofv3(path: Path, job: Job) -> None:
    with path.open("w") as file:
        file.write(
            "Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,"
            "Start_Timestamp,End_Timestamp\n"
        )
        for one in job:
            kernel, (start, end) = f"{one.kernel},{NAMES[one.kernel]}", one.kernel_ns
            file.write(f"KERNEL_DISPATCH,1,1,70,{one.id},{kernel},{one.id},{start},{end}\n")


WRITERS: dict[str, Callable[[Path, Job], None]] = {
    "kineto": as_json(kineto),
    "nsys": nsys,
    "rocpd": rocpd,
    "rocprofv3": rocprofv3,
    "jax": as_json(jax),
    "unitrace": as_json(unitrace),
    "cliloader": as_json(cliloader),
}
