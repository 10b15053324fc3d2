"""Turns samples into the rows of a table: medians, spreads, ratios and verdicts."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median, quantiles

MB = 1_000_000
Samples = Sequence[float]


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


def number(value: float) -> str:
    """Three figures, or all of those before the point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def millions(count: int) -> str:
    return f"{count / 1e6:g} M"


def spread(samples: Samples, unit: str) -> str:
    """The median, and the quartiles."""
    low, middle, high = quantiles(samples, n=4, method="inclusive")
    return f"{number(middle)} {unit} ({number(low)} to {number(high)})"


def compare(formula: Callable[..., float], *series: Samples) -> tuple[float, str]:
    """Applies `formula` to the medians of interleaved series.

    The text adds a 90% interval, from resampling whole rounds. If that has no upper end, the value
    says nothing, and is NaN: it is within no target.
    """
    rng, rounds = random.Random(0), range(len(series[0]))
    resampled = []
    for _ in range(2000):
        picks = rng.choices(rounds, k=len(rounds))
        resampled.append(formula(*(median(samples[i] for i in picks) for samples in series)))
    resampled.sort()
    value, low, high = formula(*map(median, series)), resampled[100], resampled[-101]
    if math.isinf(high):
        return math.nan, "lost in the noise"
    return value, f"{value:.2f}x ({low:.2f} to {high:.2f})"


def added_over_floor(measured: float, floor: float, bare: float) -> float:
    """Infinite if noise hides what the floor adds."""
    return (measured - bare) / (floor - bare) if floor > bare else math.inf


def memory_rows(what: str, peaks: dict[str, int], limit_mb: int) -> list[Row]:
    """Judges the peak bytes of a small run and a large one: both under the limit, and flat."""
    small, large = peaks.values()
    rows = [
        Row(f"{what}, {size}", f"{peak / MB:.1f} MB", f"< {limit_mb} MB", peak < limit_mb * MB)
        for size, peak in peaks.items()
    ]
    growth, allowed = (large - small) / MB, 4 + max(small, 0) / MB / 10
    flat = Row(f"{what}, growth", f"{growth:+.1f} MB", f"<= {allowed:.1f} MB", growth <= allowed)
    return [*rows, flat]


def markdown(rows: Sequence[Row]) -> str:
    """Padded, so that it reads as well in a terminal."""
    verdicts = {None: "", True: "met", False: "MISSED"}
    lines = [["what", "target", "measured", "verdict"]]
    lines += [[row.what, row.target, row.measured, verdicts[row.met]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
