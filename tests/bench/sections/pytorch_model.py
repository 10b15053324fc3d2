"""A seeded model of a training run, written as PyTorch's profiler writes it.

The layout is Kineto's own, not the roomier one of a file that was indented again. Names are about
as long, and kinds of events as frequent, as in public traces. Times are log-normal nanoseconds.
"""

import random
from dataclasses import dataclass, field
from pathlib import Path

PID = 48211
LAUNCHES_A_STEP = 1200
HEAD = """{
  "schemaVersion": 1,
  "deviceProperties": [{"id": 0, "name": "modelled GPU", "numSms": 132}],
  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 8},
  "displayTimeUnit": "ms",
  "baseTimeNanoseconds": 1751410836000000000,
  "traceEvents": ["""


def microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


@dataclass(frozen=True)
class Site:
    """A place in the program that launches a kernel once a step."""

    frames: list[str]
    operators: list[tuple[str, str]]
    queries: list[str]
    kernel: str
    launch: str
    typical_ns: int


@dataclass
class Run:
    """With `stacks`, it was profiled with Python frames and allocations."""

    stacks: bool
    rng: random.Random = field(default_factory=lambda: random.Random(7))
    now: int = 1_414_456_661_601_577
    device_free: int = 0
    serial: int = 0
    written: int = 0
    kernels: int = 0
    kernel_ns: int = 0
    # Kineto writes each of these lists after the one before.
    operators: list[str] = field(default_factory=list)
    frames: list[str] = field(default_factory=list)
    activities: list[str] = field(default_factory=list)

    def word(self) -> str:
        return "".join(self.rng.choices("abcdefghilmnoprstuv_", k=self.rng.randint(4, 12)))

    def sites(self) -> list[Site]:
        rng, words = self.rng, [self.word() for _ in range(300)]

        def name(parts: int, joint: str) -> str:
            return joint.join(rng.choices(words, k=parts))

        def inputs() -> str:
            dims = [rng.choices([1, 4, 197, 768, 3072], k=rng.randint(0, 3)) for _ in range(3)]
            types = ", ".join('"c10::BFloat16"' if dim else '"Scalar"' for dim in dims)
            return f'"Input type": [{types}], "Input Strides": {dims}, "Input Dims": {dims}'

        kernels = [f"void at::native::{name(rng.randint(4, 40), '::')}(int)" for _ in range(190)]
        operators = [f"aten::{self.word()}" for _ in range(160)]
        frames = [f"{name(3, '/')}.py({rng.randrange(2000)}): {self.word()}" for _ in range(400)]
        queries = ["cudaFuncSetAttribute", "cudaDeviceGetAttribute", "cudaStreamIsCapturing"]
        return [
            Site(
                rng.choices(frames, k=rng.randint(6, 20) * self.stacks),
                [(it, inputs()) for it in rng.choices(operators, k=rng.randint(1, 7))],
                rng.choices(queries, k=rng.randint(0, 2)),
                rng.choice(kernels),
                f'"registers per thread": {rng.randint(16, 168)}, "shared memory": 2048, '
                f'"blocks per SM": {rng.random() * 9:f}, "warps per SM": {rng.random() * 64:f}, '
                f'"grid": [{rng.randint(1, 2000)}, 1, 1], "block": [128, 1, 1], '
                f'"est. achieved occupancy %": {rng.randint(0, 100)}',
                round(rng.lognormvariate(9.3, 1.2)),
            )
            for _ in range(LAUNCHES_A_STEP)
        ]

    def about(self, typical_ns: int) -> int:
        return round(typical_ns * self.rng.lognormvariate(0, 0.5))

    def advance(self, typical_ns: int) -> int:
        """Returns the time before it."""
        before, self.now = self.now, self.now + self.about(typical_ns)
        return before

    def event(self, head: str, track: str, times: str, args: str) -> str:
        text = f"\n  {{\n    {head}, {track},\n    {times},\n"
        text += f'    "args": {{\n      {args}\n    }}\n  }},'
        self.written += len(text)
        return text

    def span(self, cat: str, name: str, start: int, end: int, args: str) -> str:
        track = '"pid": 0, "tid": 7' if cat == "kernel" else f'"pid": {PID}, "tid": {PID}'
        times = f'"ts": {microseconds(start)}, "dur": {microseconds(end - start)}'
        return self.event(f'"ph": "X", "cat": "{cat}", "name": "{name}"', track, times, args)

    def activity(self, cat: str, name: str, start: int, end: int, args: str, flow: str) -> None:
        ids = f'"External id": {self.serial // 2}, "correlation": {self.serial}'
        arrow = (
            f'\n  {{\n    "ph": "{flow}", "id": {self.serial}, "pid": {PID}, "tid": {PID}, '
            f'"ts": {microseconds(start)},\n    "cat": "ac2g", "name": "ac2g"\n  }},'
        )
        self.written += len(arrow)
        self.activities += [self.span(cat, name, start, end, f"{ids}, {args}"), arrow]

    def launch(self, site: Site) -> None:
        for name in [*site.queries, "cudaLaunchKernel"]:
            self.advance(1500)
            self.serial += self.rng.randint(1, 9)
            start = self.advance(4000 if name == "cudaLaunchKernel" else 700)
            self.activity("cuda_runtime", name, start, self.now, '"cbid": 211', "s")
        start = max(self.now + self.about(3000), self.device_free + self.about(1200))
        self.device_free = start + self.about(site.typical_ns)
        args = f'"queued": 0, "device": 0, "context": 1, "stream": 7, {site.launch}'
        self.activity("kernel", site.kernel, start, self.device_free, args, "f")
        self.kernels += 1
        self.kernel_ns += self.device_free - start

    def visit(self, site: Site) -> None:
        """Every other frame or operator encloses the launch; the rest end before it."""
        hosted = [("python_function", name, '"Python parent id": 1057') for name in site.frames]
        hosted += [("cpu_op", name, args) for name, args in site.operators]
        begun = []
        for place, (cat, name, args) in enumerate(hosted):
            self.advance(600)
            events, start = self.operators if cat == "cpu_op" else self.frames, self.advance(900)
            args = f'"External id": {self.serial + place}, {args}, "Ev Idx": {len(events)}'
            if place % 2:
                events.append(self.span(cat, name, start, self.now, args))
            else:
                begun.append((events, len(events), cat, name, start, args))
                events.append("")
        for _ in range(2 * self.stacks):
            head = '"ph": "i", "cat": "cpu_instant_event", "s": "t", "name": "[memory]"'
            args = f'"Total Reserved": 245366784, "Bytes": 3584, "Addr": {self.now % 10**14}'
            times = f'"ts": {microseconds(self.advance(400))}'
            self.operators.append(self.event(head, f'"pid": {PID}, "tid": {PID}', times, args))
        self.launch(site)
        for events, place, cat, name, start, args in reversed(begun):
            self.advance(500)
            events[place] = self.span(cat, name, start, self.now, args)

    def write(self, path: Path, size: int) -> None:
        sites = self.sites()
        while self.written < size:
            self.visit(sites[self.kernels % LAUNCHES_A_STEP])
        with path.open("w") as file:
            file.writelines([HEAD, *self.operators, *self.frames, *self.activities])
            file.write('\n  {"name": "Record Window End", "ph": "i", "s": "g", "ts": 0}\n  ]\n}')
